"""What the next `add` does for a collection that an earlier release wrote."""

import json
import shutil

import numpy as np
import pytest
from sqlalchemy import insert, update

from benchmarks.cheap_model import DIMENSION, picture, random_vectors, write_photo
from mmsearch import __version__
from mmsearch.catalog import photos as rows
from mmsearch.catalog import tables
from mmsearch.errors import ModelError, PhotoError
from mmsearch.ingest import destination, encode, match
from mmsearch.photos.finding import pairing
from tests.collection.looking import by_path, counts, ids_by_path
from tests.ingest.sidecars import UPSIDE_DOWN, write_xmp

OLD_METADATA = update(tables.photos).values(file_metadata='{"width":16,"height":16}', taken=None)


def best(photos, image):
    [hit] = photos.search(image=image, k=1)
    assert hit.score == pytest.approx(1, abs=0.01)
    return hit


def test_metadata_is_read_again_and_only_a_turned_photo_is_encoded(
    photos, library, encoder, as_released, monkeypatch
):
    write_photo(library / "IMG-20190630-WA0001.bmp", 50)
    write_xmp(library / "b.bmp", orientation=UPSIDE_DOWN)
    with monkeypatch.context() as released:
        released.setattr(encode, "read_metadata", lambda *_, **__: {"width": 16, "height": 16})
        photos.add(library)
    (library / "a.bmp.json").write_text(json.dumps({"photoTakenTime": {"timestamp": "1560600000"}}))
    before, encoder.encoded = ids_by_path(photos), 0
    as_released()
    assert counts(photos.add(library)) == {"updated": 3, "unchanged": 4}
    assert len(by_path(photos, taken="2019-06")) == 2 and encoder.encoded == 1
    assert ids_by_path(photos) == before
    assert best(photos, picture(1).rotate(180)).path == library / "b.bmp"
    monkeypatch.delattr(encode, "read_metadata")
    assert counts(photos.add(library)) == {"unchanged": 7}


def test_reading_metadata_again_goes_on_where_it_stopped(photos, library, as_released, monkeypatch):
    photos.add(library)
    as_released()
    read, read_metadata = [], encode.read_metadata

    def noting(path, **options):
        read.append(path)
        if len(read) == 5:
            raise KeyboardInterrupt
        return read_metadata(path, **options)

    monkeypatch.setattr(encode, "read_metadata", noting)
    monkeypatch.setattr(match, "FILES_A_LOOKUP", 1)
    with pytest.raises(KeyboardInterrupt):
        photos.add(library)
    assert counts(photos.add(library)) == {"unchanged": 6} and len(read) == 7


def test_a_file_that_cannot_be_read_just_now_keeps_its_metadata(
    photos, library, as_released, monkeypatch
):
    dated = write_photo(library / "IMG-20190630-WA0001.bmp", 50)
    photos.add(library)
    as_released(OLD_METADATA)
    with monkeypatch.context() as denied:
        denied.setattr(encode, "read_metadata", lambda *_, **__: {})
        assert counts(photos.add(library)) == {"unchanged": 7}
    assert by_path(photos)[dated].metadata["width"] == 16
    assert counts(photos.add(library)) == {"updated": 1, "unchanged": 6}


def test_a_turn_belongs_to_one_copy_and_does_not_hide_a_move(photos, library, encoder):
    copy = shutil.copy(library / "b.bmp", library / "copy.bmp")
    sidecar = write_xmp(copy, orientation=UPSIDE_DOWN)
    photos.add(library)
    before = ids_by_path(photos)
    assert best(photos, picture(1)).path == library / "b.bmp"
    assert best(photos, picture(1).rotate(180)).path == copy
    (library / "a.bmp").replace(library / "spare"), copy.rename(library / "a.bmp")
    (library / "spare").rename(copy)
    assert counts(photos.add(library)) == {"updated": 2, "unchanged": 5}
    assert best(photos, picture(0).rotate(180)).id == before[library / "a.bmp"]
    assert ids_by_path(photos)[library / "a.bmp"] == before[copy]
    sidecar.unlink()
    encoder.encoded = 0  # its upright vector was erased when the turned one replaced it
    assert counts(photos.add(library)) == {"updated": 1, "unchanged": 6} and encoder.encoded == 1


def test_a_raw_file_that_a_stranger_hid_comes_back(photos, library, as_released, monkeypatch):
    raw = write_photo(library / "shot.dng", 50, format="PNG")
    write_photo(library / "shot.jpg", 51)
    assert photos.add(library).added == 7
    as_released()
    monkeypatch.setattr(pairing, "is_same_shot", lambda *_: False)
    assert counts(photos.add(library)) == {"added": 1, "unchanged": 7}
    assert raw in by_path(photos)


def test_a_memory_limit_is_not_lasting_damage(photos, library, encoder, as_released, monkeypatch):
    def short_of_memory(path):
        raise PhotoError("there is not enough memory") from MemoryError()

    with monkeypatch.context() as limit:
        limit.setattr(encoder, "prepare", short_of_memory)
        assert len(photos.add(library).skipped) == 6
    status = (library / "a.bmp").stat()
    marked = (bytes(library / "a.bmp"), status.st_size, status.st_mtime_ns, __version__, "damaged")
    as_released(insert(tables.skips).values(marked))
    assert counts(photos.add(library)) == {"added": 6} and photos.info().skipped == 0


@pytest.mark.parametrize("value", [0, np.nan, 1])
def test_an_unsound_vector_is_never_stored(photos, folder, library, encoder, value, monkeypatch):
    def damaged(pixels):
        return np.full((len(pixels), DIMENSION), value, np.float32)

    for held in (0, 1):
        with monkeypatch.context() as patch:
            patch.setattr(encoder, "encode_pixels", damaged)
            for write in (lambda: photos.add(library), lambda: photos.add_images(picture(0))):
                with pytest.raises(ModelError, match="unit length.*weights"):
                    write()
        assert (len(photos), folder.exists()) == (held, bool(held))
        photos.add_vectors(random_vectors(1))


@pytest.mark.parametrize("value", [0, np.nan])
def test_unsound_vectors_are_found_once_and_mended(
    reopen, library, tmp_path, encoder, as_released, monkeypatch, value
):
    monkeypatch.setattr(destination, "COMMIT_SECONDS", 0)
    drive = write_photo(tmp_path / "drive" / "f.bmp", 50).parent
    shutil.copy(library / "a.bmp", library / "copy.bmp")
    with reopen() as photos:
        photos.add([library, drive])
        photos.add_images(picture(60), ids="upload")
        before, encoder.encoded = ids_by_path(photos), 0
    as_released(update(tables.contents).values(vector=np.full(DIMENSION, value, "<f4").tobytes()))
    away = drive.rename(tmp_path / "away")
    moved = (library / "b.bmp").rename(library / "2019/moved.bmp")
    report = photos.add(library / "2019")
    assert (counts(report), encoder.encoded) == ({"updated": 7}, 6)
    assert [name for name, reason in report.skipped if "Add its image again" in reason] == [
        "upload"
    ]
    monkeypatch.delattr(rows, "all_vectors")
    away.rename(drive)
    photos.add_images(picture(60), ids="upload")
    report = photos.add(library)
    assert (counts(report), report.skipped) == ({"updated": 1, "unchanged": 7}, [])
    before[moved] = before.pop(library / "b.bmp")
    assert ids_by_path(photos) == before
    assert [best(photos, picture(seed)).path for seed in (1, 50)] == [moved, drive / "f.bmp"]
