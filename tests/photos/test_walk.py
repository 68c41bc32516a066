import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unicodedata import normalize

import pytest

from mmsearch.errors import InputError
from mmsearch.photos.exports.apple import library_photo
from mmsearch.photos.finding.files import PhotoFile
from tests.photos.walking import find_files, walk

JPEG = b"\xff\xd8\xff\xe0"


def make(folder, *names, content=JPEG):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def found(folder, **options):
    return sorted(os.fsdecode(file.path) for file in walk(folder, **options).files)


def test_photos_are_found_in_any_letter_case_and_under_any_name(tmp_path):
    photos = ["a.JPG", "b.HeIc", "c/a.JPG", "d.jpg/e.png", "export", "f.jpg_large"]
    make(tmp_path, *photos, "clip.THM", "a.JPG_original")
    make(tmp_path, "notes", "g.unknown", "film.mp4", content=b"text")
    assert found(tmp_path) == photos
    status = (tmp_path / "a.JPG").stat()
    assert walk(tmp_path).files[0][:3] == (b"a.JPG", status.st_size, status.st_mtime_ns)


def test_a_known_photo_is_not_opened(tmp_path):
    make(tmp_path, "export", content=b"would not pass for a photo")
    assert found(tmp_path, known={b"export": PhotoFile(b"export", 26, 0)}.get) == ["export"]


def test_litter_is_passed_over_but_a_hidden_folder_given_by_name_is_not(tmp_path):
    folder = tmp_path / ".private"
    litter = ["@eaDir", ".thumbnails", ".Trash-1000", "$RECYCLE.BIN", "#recycle", "P.lrdata", "own"]
    make(folder, "a.jpg", "._a.jpg", *(f"{name}/b.jpg" for name in litter))
    assert found(folder, skip=[folder / "own", folder / "absent"]) == ["a.jpg"]
    assert found(folder / "own", skip=[folder / "own"]) == ["b.jpg"]


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("*.GIF", ["x/b.gif"]),
        ("scans", ["scans/c.jpg", "x/scans/d.jpg"]),
        ("**/scans/", ["scans/c.jpg", "x/scans/d.jpg"]),
        ("scans/*", ["scans/c.jpg", "x/scans/d.jpg"]),
        ("/scans", ["scans/c.jpg"]),
        ("./scans", ["scans/c.jpg"]),
        ("x/scans", ["x/scans/d.jpg"]),
        ("{folder}/scans", ["scans/c.jpg"]),
        ("[old]", ["[old]/e.jpg"]),
        ("can", []),
    ],
)
def test_exclude(pattern, gone, tmp_path):
    names = ["a.jpg", "x/b.gif", "scans/c.jpg", "x/scans/d.jpg", "[old]/e.jpg"]
    make(tmp_path, *names)
    kept = found(tmp_path, exclude=[pattern.format(folder=tmp_path)])
    assert sorted(set(names) - set(kept)) == gone


@pytest.mark.parametrize("pattern", ["", 3, None])
def test_exclude_takes_only_patterns(pattern, tmp_path):
    with pytest.raises(InputError, match="exclude="):
        walk(tmp_path, exclude=[pattern])


def test_links_are_followed_once_and_never_upwards(tmp_path):
    make(tmp_path, "photos/real/a.jpg", "elsewhere/b.jpg", "beside.jpg")
    folder = tmp_path / "photos"
    links = {"alias": "real", "real/loop": "..", "up": "..", "out": "../elsewhere"}
    for name, target in (links | {"self": "self", "unplugged": "../drive"}).items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.jpg")
    os.mkfifo(folder / "pipe")
    assert found(folder) == ["out/b.jpg", "real/a.jpg"]
    assert [path for path, _ in walk(folder).unreadable] == [b"self", b"unplugged"]
    (folder / "c.jpg").symlink_to("real/a.jpg")
    assert {b"c.jpg", b"out/"} <= set(walk(folder).links)
    assert find_files(folder, [b"c.jpg"]).links == [b"c.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9/\xff.jpg"))
    assert walk(tmp_path).files[0].path == b"caf\xe9/\xff.jpg"


def test_an_unreadable_folder_is_reported_and_the_rest_is_found(request):
    tmp_path = Path(tempfile.mkdtemp())  # pytest's own lies in a folder that only its user enters
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))
    make(tmp_path, "locked/a.jpg", "open/b.jpg")
    tmp_path.chmod(0o755)
    (tmp_path / "locked").chmod(0)
    script = """
import os, pathlib
from mmsearch.photos.finding.walk import walk
if os.geteuid() == 0:  # root may read anything
    os.seteuid(65534)
print(walk(pathlib.Path(".")))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    (tmp_path / "locked").chmod(0o755)
    assert b"open/b.jpg" in run.stdout, run.stderr
    assert b"(b'locked', 'permission denied" in run.stdout
    assert walk(tmp_path / "absent").unreadable[0][0] == b""


def test_a_raw_file_and_its_jpeg_are_one_photo_with_their_sidecar(tmp_path):
    make(tmp_path, "a.CR2", "A.jpg", "a.CR2.xmp", "b.nef", "b.XMP", "b.png", "x/b.jpg")
    make(tmp_path, "c.jpg", "c.jpg.xmp", "c.xmp")
    files = {
        f.path: (f.raw_twin, f.sidecars[0] if f.sidecars else None) for f in walk(tmp_path).files
    }
    assert files == {
        b"A.jpg": (b"a.CR2", b"a.CR2.xmp"),
        b"b.nef": (None, b"b.XMP"),
        b"b.png": (None, b"b.XMP"),
        b"c.jpg": (None, b"c.jpg.xmp"),
        b"x/b.jpg": (None, None),
    }


def test_an_edited_sidecar_shows_in_a_walk_and_in_a_file_named_outright(tmp_path):
    make(tmp_path, "a.jpg", "a.xmp")
    before = walk(tmp_path).files
    make(tmp_path, "a.xmp", content=b"edited")
    assert before != walk(tmp_path).files == find_files(tmp_path, [b"a.jpg"]).files
    [(name, reason)] = find_files(tmp_path, [b"b.jpg"]).unreadable
    assert (name, reason[:17]) == (b"b.jpg", "it does not exist")


def test_files_named_outright_are_paired_as_in_a_walk(tmp_path):
    make(tmp_path, "a.jpg", "a.cr2", "a.cr2.xmp", "a.jpg.json", "a.png", "b.jpg", "c.txt")
    twin, png, _ = walk(tmp_path).files
    assert twin.sidecars == (b"a.cr2.xmp", b"a.jpg.json")
    for names in ([b"a.jpg"], [b"a.cr2"], [b"a.cr2", b"a.jpg"]):
        assert find_files(tmp_path, names).files == [twin]
    assert find_files(tmp_path, [b"a.png", b"b.jpg"], exclude=["b*"]).files == [png]
    assert find_files(tmp_path, [b"a.cr2"], exclude=["*.jpg"]).files[0].path == b"a.cr2"
    assert find_files(tmp_path, [b"c.txt"]).files[0].path == b"c.txt"


def test_a_lone_sidecars_stamp_is_what_released_catalogues_hold(tmp_path):
    make(tmp_path, "a.jpg", "a.xmp")
    assert walk(tmp_path).files[0].sidecar_stamp == f"4:{(tmp_path / 'a.xmp').stat().st_mtime_ns}"


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
@pytest.mark.parametrize("typed", ["NFC", "NFD"])
@pytest.mark.parametrize("pattern", ["PRIVÉ", "Priv?", "*é/*.jpg", "{folder}/Privé"])
def test_exclude_matches_accents_however_they_are_stored(stored, typed, pattern, tmp_path):
    folder = tmp_path / normalize(stored, "사진")
    make(folder, normalize(stored, "Privé/a.jpg"), "Privates/b.jpg")
    exclude = [normalize(typed, pattern.format(folder=folder))]
    assert found(folder, exclude=exclude) == ["Privates/b.jpg"]


def test_videos_and_unread_pictures_are_counted_by_kind(tmp_path):
    make(tmp_path, "a.MOV", "x/b.mp4", "c.svg", "d.exr", "e.pdf", ".f.mp4", "old/g.avi", "h.jxl")
    result = walk(tmp_path, exclude=["old"])
    assert result.passed_over == {"video": 2, "SVG": 1, "OpenEXR": 1}
    assert [file.path for file in result.files] == [b"h.jxl"]
    assert find_files(tmp_path, [b"a.MOV"]).passed_over == {"video": 1}


@pytest.mark.parametrize("start", ["", "My.photoslibrary"])
def test_an_apple_library_gives_one_file_for_each_photo(start, tmp_path):
    library, previews = tmp_path / "My.photoslibrary", "resources/derivatives"
    large = [f"{previews}/{id[0]}/{id}_1_105_c.jpeg" for id in ("A1", "B2", "C3", "D4")]
    small = [f"{previews}/masters/{id[0]}/{id}_4_5005_c.jpeg" for id in ("A1", "B2")]
    make(library, *large, content=JPEG * 9)
    make(library, *small, "originals/A/A1.heic", "originals/A/A1_3.mov", "originals/C/C3.mov")
    make(library, "originals/D/D4_3.mov", "scopes/syndication/originals/E/E5.jpeg")
    make(library, "private/faces/1.jpeg", "resources/caches/2.jpg", f"{previews}/cvt/C/C3/3.jpeg")
    prefix = b"" if start else b"My.photoslibrary/"
    files = {
        file.path.removeprefix(prefix).decode(): [
            p.removeprefix(prefix).decode() for p in file.previews
        ]
        for file in walk(tmp_path / start).files
    }
    assert files == {
        "originals/A/A1.heic": [large[0], small[0]],
        large[1]: [small[1]],  # its original is in the cloud
        large[3]: [],  # so is this Live Photo's
        "scopes/syndication/originals/E/E5.jpeg": [],
    }
    keys = [library_photo(bytes(library / n)) for n in ("originals/A/A1.heic", *small, "../A1.jpg")]
    assert keys[0] == keys[1] != keys[2] != keys[3] is None


def test_folders_named_as_apples_are_ordinary_outside_its_libraries(tmp_path):
    names = ["library/private/a.jpg", "originals/A/A1.jpg", "resources/derivatives/A/A1_1.jpg"]
    make(tmp_path, *names)
    assert found(tmp_path) == names
