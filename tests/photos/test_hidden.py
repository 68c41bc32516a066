"""Photos that were deleted, hidden or locked in another program, and the dates in its tables."""

import json
import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from PIL import Image

from mmsearch.photos.metadata.merge import read_metadata
from tests.photos.walking import find_files, walk

JUNE_14 = 676_905_900  # 2022-06-14T13:25 in UTC, in Apple's seconds
DETAILS = "imgName,fileChecksum,favorite,hidden,deleted,originalCreationDate,viewCount,importDate\n"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (3, 2)).save(folder / name, "JPEG")


def names(paths):
    return sorted(os.path.basename(path).decode() for path in paths)


def shown(found):
    return names(file.path for file in found.files)


def fields(folder, file):
    return read_metadata(folder / os.fsdecode(file.path), listed=file.listed)


def takeout(photo, **flags):
    make(photo.parent, photo.name)
    record = {"title": photo.name, "photoTakenTime": {"timestamp": "1650000000"}, **flags}
    photo.with_name(f"{photo.name}.supplemental-metadata.json").write_text(json.dumps(record))


def apple_database(library, table="ZASSET"):
    (library / "database").mkdir(parents=True)
    database = sqlite3.connect(library / "database/Photos.sqlite", isolation_level=None)
    database.executescript(
        f"""pragma journal_mode = wal;
        create table {table} (Z_PK integer primary key, ZUUID, ZTRASHEDSTATE, ZHIDDEN, ZDATECREATED,
            ZLATITUDE default -180, ZLONGITUDE default -180);
        create table ZADDITIONALASSETATTRIBUTES (Z_PK, ZASSET, ZTIMEZONEOFFSET);
        insert into {table} (ZUUID, ZTRASHEDSTATE, ZHIDDEN, ZDATECREATED)
            values ('A1', 0, 0, {JUNE_14}), ('B2', 1, 0, 0), ('C3', 0, 1, null);
        insert into ZADDITIONALASSETATTRIBUTES values (7, 1, -14400);"""
    )
    make(library, "originals/A/A1.jpeg", "originals/B/B2.jpeg")
    make(library, *(f"resources/derivatives/{id[0]}/{id}_1_105_c.jpeg" for id in ("B2", "C3")))
    return closing(database)


@pytest.mark.parametrize("exclude", [[], ["*.json"]])
def test_googles_bin_and_locked_folder(tmp_path, exclude):
    top = tmp_path / "Takeout/Google Photos"
    takeout(top / "Archive/archived.jpg", archived=True, trashed=False)
    takeout(top / "Bin/in an album called Bin.jpg")
    takeout(top / "Koš/a.jpg", trashed=True)
    takeout(top / "2022/b.jpg", inLockedFolder=True)
    make(top, "Koš/a-edited.jpg", "Trash/no sidecar.jpg", "Locked Folder/c.jpg", "../Trash/own.jpg")
    found = walk(tmp_path, exclude=exclude)
    assert shown(found) == ["archived.jpg", "in an album called Bin.jpg", "own.jpg"]
    assert found.passed_over == {"deleted": 3, "locked": 2}
    assert find_files(top / "2022", [b"b.jpg"], exclude=exclude).hidden == {b"b.jpg": "locked"}


@pytest.mark.parametrize("sidecar", ["", '{"trashed": tr', "{}"])
def test_a_sidecar_that_says_nothing_takes_no_photo_out_of_the_bin(tmp_path, sidecar):
    make(tmp_path, "Google Photos/Trash/a.jpg")
    (tmp_path / "Google Photos/Trash/a.jpg.json").write_text(sidecar)
    assert list(walk(tmp_path).hidden.values()) == ["deleted"]


def test_a_known_photos_sidecar_is_opened_only_when_it_changes(tmp_path):
    takeout(tmp_path / "a.jpg", trashed=True)
    status = next(tmp_path.glob("*.json")).stat()
    for size, expected in ((status.st_size, ["a.jpg"]), (1, [])):
        row = SimpleNamespace(sidecar=f"{size}:{status.st_mtime_ns}")
        assert shown(walk(tmp_path, known={b"a.jpg": row}.get)) == expected


@pytest.mark.parametrize(
    ("encoding", "comma"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")]
)
def test_an_icloud_exports_tables(tmp_path, encoding, comma):
    top = tmp_path / "iCloud Photos Part 1 of 2"
    make(top, "Photos/é.JPG", "Photos/b.JPG", "Photos/c.JPG", "Recently Deleted/d.JPG")
    when = '"Tuesday June 14;2022 1:25 PM GMT"'
    tables = {"": f"é.JPG,x,no,no,no,{when},1,\nb.JPG,x,no,yes,no,,1,\n", "-1": "c.jpg,x,no,no,yes"}
    for number, rows in tables.items():
        text = (DETAILS + rows).replace(",", comma).replace("14;", "14,")
        (top / f"Photos/Photo Details{number}.csv").write_text(text, encoding)
    found = walk(tmp_path)
    assert (shown(found), found.passed_over) == (["é.JPG"], {"hidden": 1, "deleted": 2})
    assert fields(tmp_path, found.files[0])["taken"] == "2022-06-14T13:25:00"
    assert find_files(top / "Photos", [b"b.JPG"]).files == []


@pytest.mark.parametrize("table", ["ZASSET", "ZGENERICASSET"])
def test_apples_database_is_read_with_its_log_and_left_as_it_is(tmp_path, table):
    library = tmp_path / "My #1?.photoslibrary"

    def state():
        return {path: path.read_bytes() for path in (library / "database").iterdir()}

    with apple_database(library, table) as database:
        database.execute("begin immediate")  # Photos is running, and all of this is in its log
        before, found = state(), walk(tmp_path)
        assert state() == before
    assert (shown(found), found.passed_over) == (["A1.jpeg"], {"deleted": 1, "hidden": 1})
    assert names(found.hidden) == ["B2.jpeg", "B2_1_105_c.jpeg", "C3_1_105_c.jpeg"]
    described = fields(tmp_path, found.files[0])
    assert described == {"taken": "2022-06-14T09:25:00", "width": 3, "height": 2}
    before = state()
    assert walk(tmp_path) == found
    assert shown(walk(library / "originals")) == ["A1.jpeg"]
    assert find_files(library / "originals/B", [b"B2.jpeg"]).hidden == {b"B2.jpeg": "deleted"}
    assert state() == before


def test_a_date_that_is_corrected_in_apple_photos_shows_in_a_walk(tmp_path):
    with apple_database(tmp_path / "My.photoslibrary") as database:
        [before] = walk(tmp_path).files
        database.execute("update ZASSET set ZDATECREATED = 0")
        assert walk(tmp_path).files[0].sidecar_stamp != before.sidecar_stamp


def test_a_library_from_before_2019(tmp_path):
    library = tmp_path / "Old.photoslibrary"
    make(library, "database/x.jpg", *(f"Masters/2015/{name}.JPG" for name in "abc"))
    with closing(sqlite3.connect(library / "database/photos.db")) as database:
        database.executescript(
            """create table RKMaster (uuid, imagePath, isInTrash);
            create table RKVersion (masterUuid, isHidden, isInTrash);
            insert into RKMaster values
                (1, '2015/a.JPG', 0), (2, '2015/b.JPG', 0), (3, '2015/c.JPG', 1);
            insert into RKVersion values (1, 0, 0), (2, 1, 0), (3, 0, 1);"""
        )
    assert shown(walk(tmp_path)) == ["a.JPG"]


def test_a_library_whose_database_is_damaged_gives_no_photos_and_says_why(tmp_path):
    make(tmp_path, "a.jpg", "My.photoslibrary/originals/A/A1.jpeg")
    make(tmp_path, "My.photoslibrary/database/Photos.sqlite")
    found = walk(tmp_path)
    [(path, reason)] = found.unreadable
    assert (shown(found), path) == (["a.jpg"], b"My.photoslibrary")
    assert "hidden or deleted" in reason


@pytest.mark.parametrize("scope", ["scopes", "resources"])
def test_a_shared_album_gives_one_file_for_each_photo(tmp_path, scope):
    shared = tmp_path / f"My.photoslibrary/{scope}/cloudsharing"
    originals = ["A1.JPG", "IMG_1.JPG", "IMG_2.JPG"]
    make(shared / "data/123/album", *originals, "A1.medium.MP4", "C3.medium.MP4", "C3.poster.JPG")
    make(shared / "resources/derivatives/masters", "A/A1_4_5005_c.jpeg", "B/B2_4_5005_c.jpeg")
    make(shared / "resources", "derivatives/masters/C/C3_4_5005_c.jpeg", "caches/face.jpeg")
    assert shown(walk(tmp_path)) == sorted([*originals, "B2_4_5005_c.jpeg"])


def test_what_is_excluded_is_named_and_no_preview_takes_its_place(tmp_path):
    make(tmp_path, "a.gif", "b.jpg", "scans/c.jpg")
    make(tmp_path / "My.photoslibrary", "originals/A/A1.gif", "resources/derivatives/A/A1_1.jpeg")
    found = walk(tmp_path, exclude=["*.gif", "scans"])
    assert (shown(found), found.excluded[:2]) == (["b.jpg"], [b"a.gif", b"scans/"])
    assert find_files(tmp_path, [b"a.gif"], exclude=["*.gif"]).excluded == [b"a.gif"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.jpg", ["b.jpg"]),
        ("/x/A.JPG", ["b.jpg"]),
        ("*.jpg", ["a.cr2", "b.cr2"]),  # whoever leaves out every JPEG wants the RAW files
        ("x/*.jpg", ["a.cr2", "b.cr2"]),
        ("a.cr2", ["a.jpg", "b.jpg"]),
    ],
)
def test_a_photo_that_is_excluded_by_name_does_not_return_as_its_twin(tmp_path, pattern, expected):
    make(tmp_path / "x", "a.jpg", "a.cr2", "b.jpg", "b.cr2")
    assert shown(walk(tmp_path, exclude=[pattern])) == expected
    named = find_files(tmp_path / "x", [b"a.cr2"], exclude=[pattern.rpartition("/")[2]])
    assert shown(named) == [name for name in expected if name == "a.cr2"]
