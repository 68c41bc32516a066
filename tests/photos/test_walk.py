import os
import subprocess
import sys

import pytest

from mmsearch.errors import InputError
from mmsearch.photos.files import PhotoFile
from mmsearch.photos.walk import find_files, walk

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


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9/\xff.jpg"))
    assert walk(tmp_path).files[0].path == b"caf\xe9/\xff.jpg"


def test_an_unreadable_folder_is_reported_and_the_rest_is_found(tmp_path):
    make(tmp_path, "locked/a.jpg", "open/b.jpg")
    tmp_path.chmod(0o755)
    (tmp_path / "locked").chmod(0)
    script = """
import os, pathlib
from mmsearch.photos.walk import walk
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
