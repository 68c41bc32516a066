import json
import os
from unicodedata import normalize

import pytest
from PIL import Image

from mmsearch.photos.finding.walk import find_files, walk
from mmsearch.photos.metadata.merge import read_metadata

TAIL = ".supplemental-metadata"
LONG = "Screenshot_of_a_very_long_name_com.example.gallery_app"
NOON = 1615723200  # 2021-03-14T12:00:00 in UTC


def record(seconds=NOON, **more):
    return json.dumps({"photoTakenTime": {"timestamp": str(seconds)}, **more})


def read_folder(folder):
    files = walk(folder).files
    assert files == find_files(folder, [file.path for file in files]).files
    paths = [[folder / os.fsdecode(path) for path in (f.path, *f.sidecars)] for f in files]
    return {each[0].name: read_metadata(*each) for each in paths}


def read(folder, sidecar, **options):
    Image.new("RGB", (3, 2)).save(folder / "a.jpg", **options)
    (folder / "a.jpg.json").write_bytes(sidecar if isinstance(sidecar, bytes) else sidecar.encode())
    return read_folder(folder)["a.jpg"]


def paired(folder, photos, sidecars):
    """The name of the sidecar that each photo is described by."""
    for name in photos:
        Image.new("RGB", (3, 2)).save(folder / name, "JPEG")
    for name in sidecars:
        title = sidecars[name] if isinstance(sidecars, dict) else ""
        (folder / name).write_text(record(description=name, title=title))
    return {name: found.get("description") for name, found in read_folder(folder).items()}


@pytest.mark.parametrize(
    "expected",
    [
        {"a.JPG": "a.JPG.json", "a.PNG": f"a.PNG{TAIL}.json", "b.jpg": "b.json", "c.jpg": None},
        {"a.JPG": "A.jpg.JSON", normalize("NFD", "é.jpg"): "é.jpg.json"},
        {"a.JPG": "a.JPG.json", "a(1).JPG": "a.JPG(1).json", "a(12).JPG": f"a.JPG{TAIL}(12).json"},
        {"a.JPG": "a.JPG.json", "a(1).JPG": None, "a (2).JPG": "a (2).JPG.json"},
        {"a(1).JPG": "a(1).JPG.json", "a(1)(1).JPG": "a(1).JPG.suppl(1).json", "a.JPG": None},
        {"a.JPG": "a.JPG.json", "a-edited.JPG": "a.JPG.json", "a-party.JPG": None},
        {"a.HEIC": f"a.HEIC{TAIL}.json", "a-bearbeitet.jpg": f"a.HEIC{TAIL}.json"},
        {normalize("NFD", "a-modifié.jpg"): "a.jpg.json"},
        {"a-edited(1).jpg": "a.jpg(1).json", "a(1)-edited.jpg": "a.jpg(1).json", "a.jpg": "a.json"},
        {"a-edited.jpg": "a-edited.jpg.json", "a.jpg": "a.jpg.json"},
        {"IMG_1.jpg": "IMG_1.json", "IMG_12.jpg": None},
        {"a.png": "a.png.json", "a.jpg": None},
        {f"{LONG[:47]}.jpg": f"{LONG[:46]}.json", f"{LONG[:47]}(1).jpg": f"{LONG[:46]}(1).json"},
        {f"{LONG[:43]}-edi.jpg": f"{LONG[:43]}.jp.json"},
    ],
)
def test_each_photo_gets_its_own_sidecar(expected, tmp_path):
    assert paired(tmp_path, expected, set(filter(None, expected.values()))) == expected


def test_a_sidecars_name_may_be_cut_at_any_point(tmp_path):
    whole = f"{LONG}.jpg{TAIL}"
    expected = {
        f"{length}{LONG}.jpg": f"{length}{whole[:length]}.json" for length in range(30, len(whole))
    }
    expected |= {f"{length}.jpg": f"{length}{f'.jpg{TAIL}'[:length]}.json" for length in range(27)}
    assert paired(tmp_path, expected, expected.values()) == expected


def test_titles_tell_apart_names_that_were_cut_to_the_same(tmp_path):
    one, two, three = (f"{LONG[:46]}{last}.jpg" for last in "abc")
    first, second = f"{LONG[:46]}.json", f"{LONG[:46]}(1).json"
    titles = {first: f"{LONG[:46]}b and more.jpg", second: one}
    assert paired(tmp_path, [one, two, three], titles) == {one: second, two: first, three: None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_date_place_description_and_people(encoding, tmp_path):
    sidecar = {
        "title": "a.jpg",
        "description": "Café\nat night",
        "creationTime": {"timestamp": "1700000000"},
        "photoTakenTime": {"timestamp": str(NOON + 4 * 3600)},
        "geoData": {"latitude": 0.0, "longitude": 0.0},
        "geoDataExif": {"latitude": 35.6595, "longitude": 139.7005},
        "people": [{"name": "Zoë"}, {"name": "Ali"}],
    }
    assert read(tmp_path, json.dumps(sidecar, ensure_ascii=False).encode(encoding)) == {
        "taken": "2021-03-15T01:00:00",  # in Tokyo
        "width": 3,
        "height": 2,
        "latitude": 35.6595,
        "longitude": 139.7005,
        "city": "Tokyo",
        "region": "Tokyo",
        "country": "Japan",
        "areas": ["Sakuragaokachō", "Shibuya"],
        "description": "Café at night",
        "people": ["Zoë", "Ali"],
    }


@pytest.mark.parametrize(
    ("camera", "taken"),
    [
        ("2021:03:14 17:30:00", "2021-03-14T17:30:00"),
        ("2000:01:01 00:00:07", "2021-03-14T12:00:00"),
    ],
)
def test_the_cameras_local_time_stays_unless_it_was_corrected(camera, taken, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[36867] = camera
    exif.get_ifd(0x8825).update({1: "S", 2: (20.0, 0.0, 0.0), 3: "W", 4: (20.0, 0.0, 0.0)})
    found = read(tmp_path, record(geoData={"latitude": 0.0, "longitude": 0.0}), exif=exif)
    assert (found["taken"], found["latitude"]) == (taken, -20)


@pytest.mark.parametrize(
    "sidecar",
    [
        record()[:-5],
        "[]",
        "[" * 100_000,
        json.dumps({"description": "of a data set", "licence": "MIT"}),
        record(0),
        record(NOON * 1000),
        record("soon", description=3, people="Ali", geoData={"latitude": "north", "longitude": 1}),
    ],
    ids=range(7),
)
def test_other_json_gives_nothing(sidecar, tmp_path):
    assert read(tmp_path, sidecar) == {"width": 3, "height": 2}


def test_a_flawed_field_costs_no_other(tmp_path):
    found = read(tmp_path, record(description=[], geoData=None, people=[{}, 3, {"name": "Ali"}]))
    assert (found["taken"], found["people"]) == ("2021-03-14T12:00:00", ["Ali"])


@pytest.mark.parametrize(("name", "content"), [("a.json", record()[:-1]), ("a.xmp", "<x:xmpmeta>")])
def test_a_broken_sidecar_is_named_in_a_warning(name, content, tmp_path, caplog):
    (tmp_path / name).write_text(content)
    assert read(tmp_path, "{}") == read_metadata(tmp_path / "a.jpg", tmp_path / name)
    assert str(tmp_path / name) in caplog.text
