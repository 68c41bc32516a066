"""`exclude=`, and photos that another program has put away."""

import json
import shutil

import pytest

from benchmarks.cheap_model import touch, write_photo
from mmsearch.photos.finding import pairing
from tests.collection.looking import by_path, counts, ids_by_path


@pytest.fixture
def database():
    """Choices are tested on both in test_videos.py."""


def names(photos, library):
    return sorted(path.relative_to(library).as_posix() for path in by_path(photos))


@pytest.mark.parametrize("pattern", ["june", "/2024/june", "2024/*/e.bmp", "{library}/2024/june"])
def test_a_list_holds_however_the_files_are_reached_later(photos, reopen, library, pattern):
    photos.add(library / "2019")
    photos.add(library, exclude=pattern.format(library=library))
    (library / "best.bmp").symlink_to(library / "2024/june/e.bmp")
    for name in ("", "2024", "2024/june", "2024/june/e.bmp", "best.bmp"):
        assert reopen().add(library / name).added == 0
    assert photos.add(library / "2024", exclude=[]).added == 0
    (library / "best.bmp").unlink()
    moved = library.rename(library.with_name("moved"))
    assert counts(photos.add(moved)) == {"moved": 5}
    assert photos.add(moved, exclude=[]).added == 1


def test_an_inner_list_holds_for_the_outer_folder(photos, library):
    photos.add(library / "2019", exclude="/a.bmp")
    photos.add(library, exclude="2024")
    assert names(photos, library) == ["2019/c.bmp", "a.bmp", "b.bmp"]


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_folder_with_nothing_to_add_remembers_too(photos, tmp_path, is_empty):
    (inbox := tmp_path / "inbox").mkdir()
    is_empty or write_photo(inbox / "bank.png", 50)
    photos.add(inbox, exclude="*.png")
    write_photo(inbox / "bank.png", 50), write_photo(inbox / "cat.bmp", 51)
    photos.add(inbox)
    assert names(photos, inbox) == ["cat.bmp"]


def test_known_photos_leave_and_come_back_with_their_fields(photos, library, encoder):
    photos.add(library)
    photos.update({"album": "Rome"}, paths=library)
    before = ids_by_path(photos)
    assert counts(photos.add(library, exclude="2019")) == {"unchanged": 4}
    assert counts(photos.add(library, exclude="2024")) == {"unchanged": 4}
    assert names(photos, library) == ["2019/a.bmp", "2019/c.bmp", "a.bmp", "b.bmp"]
    report = photos.add(library, exclude="*.bmp")
    assert (counts(report), report.offline, len(photos)) == ({}, [], 0)
    photos.add(library, exclude=[])
    assert ids_by_path(photos) == before and encoder.encoded == 6
    assert len(by_path(photos, where={"album": "Rome"})) == 6
    photos.add(library, exclude="2019")
    assert (photos.prune(), photos.add(library).added, len(photos.to_pandas())) == (2, 0, 4)


def test_photos_on_an_unplugged_drive_can_be_hidden(photos, library):
    photos.add(library)
    library.rename(library.with_name("away"))
    assert photos.add(library, exclude="2024").offline == [library] and len(photos) == 4


def test_a_hidden_photo_that_is_moved_into_view_keeps_its_id(photos, library):
    photos.add(library)
    before = ids_by_path(photos)
    photos.add(library, exclude="june")
    shown = (library / "2024/june/e.bmp").rename(library / "e.bmp")
    assert counts(photos.add(library)) == {"moved": 1, "unchanged": 5}
    assert ids_by_path(photos)[shown] == before[library / "2024/june/e.bmp"]


def test_a_library_that_moves_into_another_brings_its_list(photos, library, tmp_path):
    other = write_photo(tmp_path / "other" / "f.bmp", 50).parent
    photos.add(other), photos.add(library, exclude="june")
    shutil.move(library, other)
    assert counts(photos.add(other)) == {"moved": 5, "unchanged": 1}


@pytest.mark.parametrize("indexed_by_a_release", [False, True])
def test_a_trashed_photo_leaves_until_it_is_restored(
    photos, library, as_released, monkeypatch, indexed_by_a_release
):
    def write_sidecar(**flags):
        record = {"title": "b.bmp", "photoTakenTime": {"timestamp": "1650000000"}, **flags}
        (library / "b.bmp.json").write_text(json.dumps(record))
        touch(library / "b.bmp.json")

    write_sidecar(trashed=indexed_by_a_release)
    with monkeypatch.context() as released:
        released.setattr(pairing, "hidden_by_sidecar", lambda *_: None)
        photos.add(library)
    photos.update({"album": "Rome"}, paths=library / "b.bmp")
    as_released() if indexed_by_a_release else write_sidecar(trashed=True)
    for given in (library, library, library / "b.bmp"):
        report = photos.add(given)
        assert (report.passed_over, report.missing, len(photos)) == ({"deleted": 1}, 0, 5)
    write_sidecar()
    photos.add(library)
    assert list(by_path(photos, where={"album": "Rome"})) == [library / "b.bmp"]
