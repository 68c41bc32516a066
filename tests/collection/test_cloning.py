import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, random_vectors, write_photo
from benchmarks.faults.leftovers import written_bytes
from benchmarks.generated_videos import held, write_video
from mmsearch.catalog import database as databases
from mmsearch.catalog import sqlite, tables
from mmsearch.catalog.catalog import Catalog
from mmsearch.errors import CollectionError
from mmsearch.models.model import scorer_of
from mmsearch.ranking.look_store import FILE_NAME, LookStore
from tests.collection.looking import by_path, counts, everything, ids
from tests.collection.test_erasing import look_keys


@pytest.fixture
def target(folder):
    return folder.with_name(f"{folder.name}-clone")


@pytest.fixture
def other():
    """A model whose encoder gives the opposite vectors."""
    model = cheap_model("pixels:negative")
    encoder = scorer_of(model).encoder
    encoder.encode_pixels = lambda pixels, encode=encoder.encode_pixels: -encode(pixels)
    return model


def all_rows(photos):
    database = photos._catalog.database
    rows = {t.name: sorted(database.rows(t.select())) for t in tables.schema.sorted_tables}
    return rows | {"head": photos._catalog.revision()._replace(folder=None)}


@pytest.mark.parametrize("to_server", [False, True])
def test_a_clone_has_every_row_and_look(photos, folder, library, target, postgres, to_server):
    photos.add(library, exclude=["june"])
    photos.add_images(picture(9), ids="sku", metadata={"title": "東京 shoe"}, thumbnails=True)
    photos.add_sentences("A dog swims.")
    looks = dict.fromkeys(look_keys(photos, "sku"), b"a look")
    LookStore(folder / FILE_NAME).write(looks)
    with photos.clone(target, database=postgres if to_server else None) as copy:
        assert all_rows(copy) == all_rows(photos)
        assert everything(copy) == everything(photos)
        assert LookStore(target / FILE_NAME).read(looks) == looks
        assert (target / "catalog.sqlite").exists() != to_server
        assert target.stat().st_mode & 0o777 == 0o700 and not list(target.glob("*.partial"))
        new = [each.add_vectors(random_vectors(1)).ids for each in (photos, copy)]
        assert new[0] != new[1]
        with pytest.raises(CollectionError, match="already a collection"):
            photos.clone(target, database=postgres if to_server else None)


def test_a_clone_made_during_writes_is_one_revision(photos, reopen, target):
    names = photos.add_vectors(random_vectors(50), metadata={"round": 0}).ids
    done, writer = threading.Event(), reopen()

    def write():
        for number in range(1, 10_000):
            writer.update({"round": number}, ids=names)
            if done.wait(0.001):
                return

    (thread := threading.Thread(target=write)).start()
    try:
        copy = photos.clone(target)
    finally:
        done.set()
        thread.join()
    [number] = {hit.metadata["round"] for hit in copy.get()}
    assert len(copy.get(where={"round": number})) == 50
    assert copy._catalog.revision().number == 1 + number


@pytest.mark.parametrize("database", [None])
def test_a_writer_waits_for_a_clone_however_long_it_takes(photos, target, monkeypatch):
    photos.add_vectors(random_vectors(2), ids=["a", "b"])
    copying, refusals, busy = threading.Event(), [], databases.Database.busy

    def slowly(file, touch=sqlite.os.utime):
        """The copy goes on only when the writer has run out of patience, three times."""
        copying.set()
        seen = len(refusals)
        while len(refusals) == seen < 3 and not removing.done():
            touch(file)
            time.sleep(0.001)

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        removing = pool.submit(lambda: copying.wait(60) and photos.remove(ids="a"))
        patch.setattr(databases, "WAIT_SECONDS", 0.3)
        patch.setattr(databases.Database, "busy", lambda self: refusals.append(1) or busy(self))
        patch.setattr(sqlite, "PAGES_A_STEP", 1)
        patch.setattr(sqlite.os, "utime", slowly)
        copy = photos.clone(target)
        assert removing.result() == 1 and len(refusals) >= 3
    assert (ids(copy.get()), ids(photos.get())) == (["a", "b"], ["b"])


def test_another_encoder_gets_the_ids_and_fields(photos, library, target, other, tmp_path):
    write_video(library / "film.mp4", held([picture(seed, 64) for seed in (20, 21)], 5))
    drive = write_photo(tmp_path / "drive" / "far.bmp", 30).parent
    photos.add([library, drive], videos=True)
    photos.update({"album": "Rome"}, paths=[library / "2019", drive])
    photos.add_images(picture(9), ids="sku", metadata={"price": 9})
    photos.add_sentences("A dog swims.")
    before = {hit.path: (hit.id, hit.metadata) for hit in photos.get()}
    drive.rename(tmp_path / "unplugged")
    with pytest.warns(UserWarning) as said:
        copy = photos.clone(target, model=other)
    uploads, files = (str(each.message) for each in said)
    assert "sku" in uploads and "add_images" in uploads and before[drive / "far.bmp"][0] in files
    assert len(everything(copy)) == 7 and len(copy.to_pandas().query("state == 'aside'")) == 2
    (tmp_path / "unplugged").rename(drive)
    scorer_of(other).encoder.encoded = 0
    copy.add([library, drive])
    copy.add_images(picture(9), ids="sku")
    assert scorer_of(other).encoder.encoded == 2
    assert {hit.path: (hit.id, hit.metadata) for hit in copy.get()} == before
    for seed, name in [(2, "a.bmp"), (20, "film.mp4"), (21, "film.mp4"), (30, "far.bmp")]:
        [hit] = copy.search(image=picture(seed), k=1)
        assert hit.path.name == name and hit.score > 0.7
    assert copy.search_sentences(picture(0))[0].text == "A dog swims."


@pytest.mark.parametrize("database", [None])
def test_a_stopped_clone_is_refused_and_goes_on(photos, tmp_path, target, other, monkeypatch):
    files = [write_photo(tmp_path / "many" / f"{seed}.png", seed) for seed in range(20)]
    photos.add(tmp_path / "many")
    photos.update({"note": "xylophonist"}, paths=files[0])
    encoder = scorer_of(other).encoder

    def stopping(pixels, encode=encoder.encode_pixels):
        if encoder.encoded >= 16:
            raise KeyboardInterrupt
        return encode(pixels)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(encoder, "encode_pixels", stopping)
        photos.clone(target, model=other)
    with pytest.raises(CollectionError, match="not finished.*same clone"):
        mmsearch.Collection(target, model=other)
    photos.remove(paths=files[0])
    copy = photos.clone(target, model=other)
    assert sorted(by_path(copy)) == sorted(files[1:]) and encoder.encoded == 20
    assert b"xylophonist" not in written_bytes(target)
    assert counts(copy.add(files[1:])) == {"unchanged": 19}


def test_an_earlier_format_is_cloned(tmp_path):
    old = shutil.copytree(Path(__file__).parent / "format_2/collection", tmp_path / "old")
    photos = mmsearch.Collection(old)
    assert ids(photos.clone(tmp_path / "new").get()) == ids(photos.get())
    with closing(Catalog(tmp_path / "new")) as catalog:
        assert catalog.revision().model == "default"
