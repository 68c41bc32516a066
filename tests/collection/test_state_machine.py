"""Any history of changes to a library, checked against a plain model of what should be held."""

import itertools
import shutil
import uuid
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, write_photo
from mmsearch.models.model import scorer_of
from tests.collection.looking import by_path

NAMES = st.sampled_from([f"{folder}{name}.bmp" for folder in ("", "x/") for name in "abc"])


@dataclass
class Entry:
    content: int  # the seed of its picture
    name: str | None  # None while it is missing
    label: int | None = None
    id: str | None = None  # learnt when it is first seen


class Library(RuleBasedStateMachine):
    def __init__(self, scratch, database):
        super().__init__()
        self.scratch, self.database = scratch / uuid.uuid4().hex, database
        self.root, self.model = self.scratch / "library", cheap_model()
        self.numbers = itertools.count()
        self.disk, self.bin, self.entries = {}, [], []
        self.stored, self.ids_ever = set(), set()
        for name in ("keep.bmp", "a.bmp", "x/b.bmp"):  # one always stays, or it would be offline
            self.write(name)
        self.reopen()
        self.refresh()

    def teardown(self):
        self.photos.close()

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def pick(self, choice):
        names = sorted(self.disk.keys() - {"keep.bmp"})
        return names[choice % len(names)]

    def has_files(self):
        return len(self.disk) > 1

    @rule(name=NAMES)
    def write(self, name):
        """Create a file, or edit it."""
        self.disk[name] = next(self.numbers)
        write_photo(self.path(name), self.disk[name])

    @precondition(has_files)
    @rule(choice=st.integers(0, 5), name=NAMES)
    def move(self, choice, name):
        source = self.pick(choice)
        self.path(source).replace(self.path(name))
        self.disk[name] = self.disk.pop(source)

    @precondition(has_files)
    @rule(choice=st.integers(0, 5))
    def delete(self, choice):
        name = self.pick(choice)
        content = self.disk.pop(name)
        self.bin.append((content, self.path(name).rename(self.scratch / str(content))))

    @precondition(lambda self: self.bin)
    @rule(name=NAMES)
    def restore(self, name):
        self.disk[name], path = self.bin.pop()
        path.replace(self.path(name))

    @rule()
    def refresh(self):
        """A photo goes where its file went; else it stays with its path; else it is missing."""
        places = {content: name for name, content in self.disk.items()}
        arrived = {places[entry.content] for entry in self.entries if entry.content in places}
        self.entries = [self.followed(entry, places, arrived) for entry in self.entries]
        new = self.disk.keys() - {entry.name for entry in self.entries}
        self.entries += [Entry(self.disk[name], name) for name in new]
        unseen = set(self.disk.values()) - self.stored
        self.stored |= unseen
        encoder = scorer_of(self.model).encoder
        encoder.encoded = 0
        report = self.photos.add(self.root)
        assert (encoder.encoded, report.skipped) == (len(unseen), [])
        assert report.missing == sum(entry.name is None for entry in self.entries)
        assert report.added + report.updated + report.moved + report.unchanged == len(self.disk)
        self.learn_ids()

    def followed(self, entry, places, arrived):
        if entry.content in places:
            return Entry(entry.content, places[entry.content], entry.label, entry.id)
        if entry.name in self.disk and entry.name not in arrived:
            return Entry(self.disk[entry.name], entry.name, entry.label, entry.id)
        return Entry(entry.content, None, entry.label, entry.id)

    def learn_ids(self):
        hits = by_path(self.photos)
        for entry in self.entries:
            if entry.id is None:
                entry.id = hits[self.root / entry.name].id
                assert entry.id not in self.ids_ever
                self.ids_ever.add(entry.id)

    @rule(choice=st.integers(0, 5))
    def label(self, choice):
        entry = self.entries[choice % len(self.entries)]
        entry.label = next(self.numbers)
        assert self.photos.update({"label": entry.label}, ids=entry.id) == 1

    @rule()
    def prune(self):
        self.refresh()
        kept = [entry for entry in self.entries if entry.name]
        assert self.photos.prune() == len(self.entries) - len(kept)
        self.entries, self.stored = kept, {entry.content for entry in kept}

    @rule(lose_index=st.booleans())
    def reopen(self, lose_index=False):
        folder = self.scratch / self.scratch.name
        if hasattr(self, "photos"):
            self.photos.close()
        if lose_index:
            shutil.rmtree(folder / "snapshots", ignore_errors=True)
        self.photos = mmsearch.Collection(folder, model=self.model, database=self.database)

    @invariant()
    def holds_what_the_model_does(self):
        present = [entry for entry in self.entries if entry.name]
        hits = by_path(self.photos)
        held = {path: (hit.id, hit.metadata.get("label")) for path, hit in hits.items()}
        assert held == {self.root / each.name: (each.id, each.label) for each in present}
        assert len(self.photos) == len(present)
        vectors = self.model.encode_images([picture(entry.content) for entry in present])
        scorer = scorer_of(self.model)
        wanted = scorer.visual_scores(vectors, scorer.reconstruct(["anything"]))[:, 0]
        scores = [hits[self.root / entry.name].visual_score for entry in present]
        assert scores == pytest.approx(wanted, abs=1e-5)


def test_any_history(tmp_path, database):
    machine = seed(0)(lambda: Library(tmp_path, database))
    options = settings(
        max_examples=15,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=options)
