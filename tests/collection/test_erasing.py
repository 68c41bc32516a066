"""Removed is gone: no byte of a collection's folder, or of the cache, holds anything of it."""

import random
import re
import shutil
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mmsearch
from benchmarks.cheap_model import picture, random_vectors, write_photo
from benchmarks.faults.leftovers import traces, written_bytes
from mmsearch.catalog import photos as rows
from mmsearch.catalog import sweeping, tables
from mmsearch.collection import erasing
from mmsearch.ranking.look_store import FILE_NAME, OWNER_BYTES, LookStore
from mmsearch.ranking.subjects import OLD_LOOKERS, subjects_of
from tests.collection.looking import counts, everything, ids


def look_keys(photos, name, identity="looker"):
    view = photos._catalog.view()
    subjects = subjects_of(view, rows.numbers_of(view.database, [name]).values())
    return [subject.key_for(identity) for subject in subjects]


class Marked:
    """A collection in which everything has a marker of its own. Each step changes something."""

    def __init__(self, photos, model, folder, library, chance):
        self.photos, self.model, self.library, self.chance = photos, model, library, chance
        self.store = LookStore(folder / FILE_NAME)
        self.held, self.sentences, self.gone = {}, [], []
        write_photo(library / "stays.png", 0)

    def marker(self):
        return "".join(self.chance.choices("bcdfghjklmnpqrtvwxz", k=14))

    def shows(self, name, seed):
        """The photo has got new pixels, so what came of the earlier ones must go."""
        photo, look = self.held[name], self.marker().encode()
        self.gone += photo.pixels
        photo.pixels = [*traces(self.model.encode_images(picture(seed))[0]), look]
        self.store.write(dict.fromkeys(look_keys(self.photos, name), look * 500))

    def new(self, name, path=None, names=()):
        self.held[name] = SimpleNamespace(path=path, names=[*names], pixels=[], note=[])

    def forget(self, name):
        photo = self.held.pop(name)
        self.gone += [*photo.names, *photo.pixels, *photo.note]

    def some(self, has_file=None):
        names = [n for n, p in self.held.items() if has_file in (None, bool(p.path))]
        return self.chance.sample(names, min(1, len(names)))

    def add_file(self):
        names, seed = [self.marker(), self.marker(), self.marker()], self.chance.getrandbits(32)
        path = write_photo(self.library / names[0] / f"{names[1]}.png", seed)
        path.with_name(f"{names[2]}.jpg").write_text("a file that is skipped")
        self.photos.add(self.chance.choice([self.library, path.parent]))
        self.new(name := self.photos.get(paths=path)[0].id, path, map(str.encode, names))
        self.shows(name, seed)

    def upload(self):
        self.new(name := self.marker(), None, [name.encode()])
        self.replace_upload([name])

    def replace_upload(self, names=None):
        for name in names or self.some(has_file=False):
            seed = self.chance.getrandbits(32)
            self.photos.add_images(picture(seed), ids=name, thumbnails=True)
            self.shows(name, seed)
            self.held[name].pixels.append(self.photos.get(name)[0].thumbnail[-100:])

    def edit_file(self):
        for name in self.some(has_file=True):
            path = write_photo(self.held[name].path, seed := self.chance.getrandbits(32))
            self.photos.add(path.parent)
            self.shows(name, seed)

    def tag(self):
        for name in self.some():
            field, value = self.marker(), self.marker()
            unset = {old.decode(): None for old in self.held[name].note[:1]}
            self.photos.update(
                unset | {field: f"{value} " * self.chance.choice([1, 400])}, ids=name
            )
            self.gone += self.held[name].note
            self.held[name].note = [field.encode(), value.encode()]

    def remove(self):
        for name in self.some():
            if path := self.held[name].path:
                assert self.photos.remove(paths=path.parent) == 1
                shutil.rmtree(path.parent)
            else:
                assert self.photos.remove(ids=name) == 1
            self.forget(name)

    def prune(self):
        for name in self.some(has_file=True):
            self.photos.add(self.library)
            shutil.rmtree(self.held[name].path.parent)
            self.photos.add(self.library)
            assert self.photos.prune() == 1
            self.forget(name)

    def change_sentences(self):
        self.sentences.append(self.marker())
        self.photos.add_sentences(self.sentences[-1])
        if len(self.sentences) > 1:
            self.photos.remove_sentences(text := self.sentences.pop(0))
            vector = self.photos._model.scorer().reconstruct([text]).vectors[0]
            self.gone += [text.encode(), *traces(vector)]


def test_no_marker_of_what_was_removed_or_replaced_is_left(
    photos, cheap, folder, tmp_path, monkeypatch, database
):
    monkeypatch.setenv("MMSEARCH_CACHE", str(cache := tmp_path / "cache"))
    chance = random.Random(bool(database))
    marked = Marked(photos, cheap, folder, tmp_path / "library", chance)
    steps = [marked.add_file, marked.upload, marked.tag] * 2 + [marked.change_sentences]
    steps += [marked.replace_upload, marked.edit_file, marked.remove, marked.prune]
    photos.add(marked.library)
    for _ in range(2 if database else 5):
        for step in chance.sample(steps, len(steps)):
            step()
            written = written_bytes(folder, cache)
            assert [marker for marker in marked.gone if marker in written] == [], step.__name__
            everything(photos)
    assert set(ids(everything(photos))) >= marked.held.keys() and len(marked.gone) > 10
    looks = [key for name in marked.held for key in look_keys(photos, name)]
    assert len(marked.store.read(looks)) == len(marked.held)
    assert database or all(photo.pixels[0] in written for photo in marked.held.values())


def test_rearranged_pages_keep_no_copy_of_a_deleted_row(tmp_path):
    """With secure_delete alone, a few of these rows can still be read."""
    chance, file, gone = random.Random(0), tmp_path / "rows.sqlite", set()
    keys = [b"<%08x>" % chance.getrandbits(32) + b"x" * chance.randrange(60) for _ in range(20_000)]
    with closing(sweeping.open_file(file, 1)) as store:
        store.execute("CREATE TABLE keys (key, row, PRIMARY KEY (key, row)) WITHOUT ROWID")
        store.execute("CREATE INDEX by_row ON keys (row)")
        for end in range(1000, len(keys) + 1, 1000):
            new = [(keys[row], row) for row in range(end - 1000, end)]
            store.executemany("INSERT INTO keys VALUES (?, ?)", new)
            sweeping.commit(store, file)
            gone.update(deleted := chance.sample(range(end), 500))
            store.executemany("DELETE FROM keys WHERE row = ?", zip(deleted))
            sweeping.commit(store, file)
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    kept = {key[:10] for row, key in enumerate(keys) if row not in gone}
    assert set(re.findall(rb"<[0-9a-f]{8}>", file.read_bytes())) == kept


def test_the_next_write_finishes_what_a_kill_left(photos, reopen, folder, monkeypatch):
    vectors = random_vectors(2)
    photos.add_vectors(vectors, ids=["a", "b"])
    LookStore(folder / FILE_NAME).write(dict.fromkeys(look_keys(photos, "a"), b"its look"))
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "finishing", nullcontext)
        reopen(model=None).remove(ids="a")
    assert b"its look" in written_bytes(folder)
    reopen(model=None).update({"album": "Rome"}, ids="b")
    assert not any(each in written_bytes(folder) for each in [b"its look", *traces(vectors[0])])


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ValueError])
def test_a_call_that_stops_midway_erases_what_it_replaced(photos, cheap, folder, stop):
    photos.add_images(picture(0), ids="0")
    LookStore(folder / FILE_NAME).write(dict.fromkeys(look_keys(photos, "0"), b"its look"))
    old = [b"its look", *traces(cheap.encode_images(picture(0))[0])]

    def images():
        yield from map(picture, range(1, 100))
        raise stop

    with pytest.raises(stop):
        photos.add_images(images(), ids=range(100))
    assert len(photos) > 1 and [each for each in old if each in written_bytes(folder)] == []


def test_a_replaced_upload_goes_while_a_long_add_runs(photos, reopen, folder):
    vectors = random_vectors(2)
    photos.add_vectors(vectors[0], ids="a")
    with reopen()._catalog.refresh_lock():
        photos.add_vectors(vectors[1], ids="a")
    assert len(photos._catalog.database.rows(tables.contents.select())) == 1
    assert not any(each in written_bytes(folder) for each in traces(vectors[0]))


@pytest.mark.parametrize("database", [None])
@pytest.mark.parametrize("name", ["catalog.sqlite", FILE_NAME])
def test_the_same_remove_again_finishes_a_sweep(photos, folder, monkeypatch, name):
    photos.add_vectors(random_vectors(2), ids=["a", "b"])
    LookStore(folder / FILE_NAME).write(dict.fromkeys(look_keys(photos, "a"), b"its look"))

    def killed(file, *_):
        if Path(file.name).name == name:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sweeping, "_zero_middle", killed)
        photos.remove(ids="a")
    assert list(folder.glob("*-unswept"))
    assert photos.remove(ids="a") == 0 and not list(folder.glob("*-unswept"))


def test_what_an_earlier_release_left_goes_at_the_first_write(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_2/collection", tmp_path / "old")
    vector = np.random.default_rng(0).normal(size=768).astype("<f4")
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as old, old:
        old.execute("PRAGMA secure_delete = OFF")
        old.execute("INSERT INTO contents VALUES (999, NULL, NULL, ?)", [vector.tobytes()])
        old.execute("INSERT INTO words (rowid, terms) VALUES (999, 'zebraquartz')")
        old.execute("INSERT INTO skips VALUES (x'00', 0, 0, '', ?)", ["xylophonist " * 9000])
        old.execute("INSERT INTO roots VALUES (998, 'folder')")
        old.execute("INSERT INTO locations VALUES (998, 'example', ?, 1)", [b"/emptied/"])
        old.execute("INSERT INTO skips VALUES (?, 0, 0, '', '')", [b"/emptied/broken.jpg"])
        old.execute("DELETE FROM words WHERE rowid = 999")
        old.execute("DELETE FROM skips WHERE path = x'00'")
    photos, store = mmsearch.Collection(folder), LookStore(folder / FILE_NAME)
    [key] = look_keys(photos, "sku-1", OLD_LOOKERS[0])
    store.write({key[OWNER_BYTES:]: b"an upload's look", bytes(16): b"a removed photo's look"})
    assert store.read([key]) == {key: b"an upload's look"}
    photos.update({"price": 10}, ids="sku-1")
    leftovers = [b"zebraquartz", b"xylophonist", b"removed photo", b"/emptied/", *traces(vector)]
    assert [each for each in leftovers if each in written_bytes(folder)] == []
    assert store.read([key]) == {key: b"an upload's look"}


def test_removing_a_folder_does_not_forget_what_it_excludes(photos, library):
    photos.add(library, exclude=["2019"])
    assert photos.remove(paths=library) == 4
    assert counts(photos.add(library))["added"] == 4


def test_an_add_survives_the_removal_of_its_folder(photos, reopen, library, encoder, monkeypatch):
    photos.add(library)
    write_photo(library / "new.bmp", 99)
    encode = encoder.encode_pixels

    def removing(pixels):
        reopen(model=None).remove(paths=library)
        return encode(pixels)

    with monkeypatch.context() as patch:
        patch.setattr(encoder, "encode_pixels", removing)
        photos.add(library)
    assert [hit.path for hit in photos.get()] == [library / "new.bmp"]


@pytest.mark.parametrize("database", [None])
def test_an_id_is_not_given_again_after_a_backup_is_restored(photos, folder, tmp_path):
    photos.add_vectors(random_vectors(1))
    backup = shutil.copy(folder / "catalog.sqlite", tmp_path / "backup")
    lost = photos.add_vectors(random_vectors(5, 1)).ids
    shutil.copy(backup, folder / "catalog.sqlite")
    assert set(photos.add_vectors(random_vectors(5, 2)).ids).isdisjoint(lost)
    assert not any(each in written_bytes(folder) for each in traces(random_vectors(5, 1)[0]))
