"""Any history of changes to a library, checked against a plain model of what should be held.

The library has a subfolder `x` and a link `ext` to a folder beside it. Either may be added too.
"""

import itertools
import shutil
import uuid
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL.Image import Image

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, touch, write_photo
from mmsearch.catalog import roots
from mmsearch.models.model import scorer_of
from tests.collection.looking import by_path
from tests.ingest.sidecars import UPSIDE_DOWN, write_xmp

NAMES = st.sampled_from([f"{folder}{name}.bmp" for folder in ("", "x/", "ext/") for name in "ab"])
PLACES = st.sampled_from(["library", "library/x", "ext", "library/ext"])
KEPT = {"keep.bmp", "ext/keep.bmp"}  # these always stay, or their folders would be offline


@dataclass
class Entry:
    content: int  # stands for its bytes
    name: str | None  # None while it is missing
    label: int | None = None
    id: str | None = None  # learnt when it is first seen
    sidecar: tuple[int, int] | None = None  # stars and orientation, as of the last refresh

    @property
    def shown(self):
        return self.content, self.sidecar[1] if self.sidecar else 1


class Library(RuleBasedStateMachine):
    def __init__(self, scratch, database, monkeypatch):
        super().__init__()
        self.scratch, self.database = scratch / uuid.uuid4().hex, database
        self.root, self.model = self.scratch / "library", cheap_model()
        self.numbers = itertools.count()
        self.disk, self.bin, self.entries = {}, [], []
        self.stored, self.ids_ever = set(), set()
        self.seeds, self.sidecars, self.monkeypatch = {}, {}, monkeypatch
        (self.scratch / "ext").mkdir(parents=True)
        self.path("ext").symlink_to(self.scratch / "ext")
        for name in (*sorted(KEPT), "a.bmp", "x/b.bmp"):
            self.write(name)
        self.reopen()

    @initialize(first=PLACES)
    def begin(self, first):
        self.photos.add(self.scratch / first)
        self.stored = {(content, 1) for content in self.disk.values()}
        self.photos.add(self.root)
        self.refresh()

    def teardown(self):
        self.photos.close()

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def pick(self, choice):
        names = sorted(self.disk.keys() - KEPT)
        return names[choice % len(names)]

    def has_files(self):
        return len(self.disk) > len(KEPT)

    @rule(name=NAMES)
    def write(self, name):
        """Create a file, or edit it."""
        self.disk[name] = content = next(self.numbers)
        self.seeds[content] = content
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

    @rule(name=NAMES, sidecar=st.sampled_from([None, (3, 1), (5, 1), (5, UPSIDE_DOWN)]))
    def set_sidecar(self, name, sidecar):
        self.sidecars[name] = sidecar
        if sidecar:
            write_xmp(self.path(name), stars=sidecar[0], orientation=sidecar[1])
        else:
            self.path(name).with_suffix(".xmp").unlink(missing_ok=True)

    @rule(target_name=st.sampled_from(["x", *sorted(KEPT)]))
    def link_or_unlink(self, target_name):
        link = self.path(f"0 {target_name.replace('/', ' ')}")
        link.unlink() if link.is_symlink() else link.symlink_to(self.root / target_name)

    @rule()
    def change_host_name(self):
        name = uuid.uuid4().hex
        self.monkeypatch.setattr(roots.platform, "node", lambda: name)

    @rule()
    def tag_every_file_in_a_new_container(self):
        self.refresh()
        for name, content in self.disk.items():
            self.disk[name] = next(self.numbers)
            self.seeds[self.disk[name]] = self.seeds[content]
            self.path(name).write_bytes(self.path(name).read_bytes() + b"tag")
            touch(self.path(name))
        self.change_host_name()
        self.refresh(compared=9)  # three photos of each root

    @rule(place=PLACES)
    def add_a_part(self, place):
        self.refresh()
        report = self.photos.add(self.scratch / place)
        assert (report.added, report.updated, report.offline) == (0, 0, [])

    @rule(also=st.lists(PLACES, max_size=2))
    def refresh(self, also=(), compared=0):
        """A photo goes where its file went; else it stays with its path; else it is missing."""
        places = {content: name for name, content in self.disk.items()}
        arrived = {places[entry.content] for entry in self.entries if entry.content in places}
        self.entries = [self.followed(entry, places, arrived) for entry in self.entries]
        new = self.disk.keys() - {entry.name for entry in self.entries}
        self.entries += [Entry(self.disk[name], name) for name in new]
        for entry in filter(lambda entry: entry.name, self.entries):
            entry.sidecar = self.sidecars.get(entry.name)
        unseen = {entry.shown for entry in self.entries if entry.name} - self.stored
        self.stored = {entry.shown for entry in self.entries}  # what was replaced is erased
        encoder = scorer_of(self.model).encoder
        encoder.encoded = 0
        report = self.photos.add([self.root, *(self.scratch / place for place in also)])
        assert 0 <= encoder.encoded - len(unseen) <= compared
        assert (report.skipped, report.offline) == ([], [])
        assert report.missing == sum(entry.name is None for entry in self.entries)
        assert report.added + report.updated + report.moved + report.unchanged == len(self.disk)
        self.learn_ids()

    def followed(self, entry, places, arrived):
        if entry.content in places:
            return Entry(entry.content, places[entry.content], entry.label, entry.id)
        if entry.name in self.disk and entry.name not in arrived:
            return Entry(self.disk[entry.name], entry.name, entry.label, entry.id)
        return Entry(entry.content, None, entry.label, entry.id, entry.sidecar)

    def hits(self):
        """By name in the library. A file of `ext` may go by its own path or by the link's."""
        hits = by_path(self.photos).items()
        names = [(path.relative_to(self.scratch).as_posix(), hit) for path, hit in hits]
        return {name.removeprefix("library/"): hit for name, hit in names}

    def learn_ids(self):
        hits = self.hits()
        for entry in self.entries:
            if entry.id is None:
                entry.id = hits[entry.name].id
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
        self.entries, self.stored = kept, {entry.shown for entry in kept}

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
        hits = self.hits()
        held = {name: (hit.id, hit.metadata.get("label")) for name, hit in hits.items()}
        assert held == {each.name: (each.id, each.label) for each in present}
        stars = [hits[entry.name].metadata.get("rating") for entry in present]
        assert stars == [entry.sidecar and entry.sidecar[0] for entry in present]
        assert len(self.photos) == len(present)
        angles = [180 * (entry.shown[1] == UPSIDE_DOWN) for entry in present]
        pictures = [picture(self.seeds[entry.content]) for entry in present]
        vectors = self.model.encode_images(list(map(Image.rotate, pictures, angles)))
        scorer = scorer_of(self.model)
        wanted = scorer.visual_scores(vectors, scorer.reconstruct(["anything"]))[:, 0]
        scores = [hits[entry.name].visual_score for entry in present]
        assert scores == pytest.approx(wanted, abs=1e-5)


def test_any_history(tmp_path, database, monkeypatch):
    machine = seed(0)(lambda: Library(tmp_path, database, monkeypatch))
    options = settings(
        max_examples=15,
        stateful_step_count=30,
        deadline=None,
        phases=[Phase.generate],  # shrinking a failure takes minutes
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=options)
