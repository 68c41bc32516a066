"""exiftool is the reference: it reads the real files, and writes the generated ones."""

import json
import shutil
import subprocess

import pytest
from PIL import Image

from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.finding.walk import walk
from mmsearch.photos.metadata.merge import read_metadata

pytestmark = pytest.mark.filterwarnings("error")

DATES = ("DateTimeOriginal", "DateCreated", "CreateDate", "ModifyDate")


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
    return subprocess.run(["exiftool", "-q", *arguments], capture_output=True, check=True).stdout


def tagged(path, *tags):
    Image.new("RGB", (30, 20)).save(path)
    exiftool("-overwrite_original", *tags, path)
    return path


def test_every_camera_file_is_found_decoded_and_read_as_exiftool_reads_it(data_folder):
    folder = data_folder / "camera"
    paths = [folder / found.path.decode() for found in walk(folder).files]
    assert len(paths) == 49
    tags = [f"-{tag}" for tag in (*DATES, "Model", "Title")]
    tags += ["-Composite:GPSLatitude#", "-Composite:GPSLongitude#", "-d", "%Y-%m-%dT%H:%M:%S"]
    for path, theirs in zip(paths, json.loads(exiftool("-json", *tags, *paths)), strict=True):
        ours, image = read_metadata(path), load_image(path, min_side=336)
        dates = [theirs[tag] for tag in DATES if tag in theirs]
        assert ours.get("taken") == (dates[0] if dates else None), path
        assert ours.get("latitude") == pytest.approx(theirs.get("GPSLatitude"), abs=1e-6), path
        assert ours.get("longitude") == pytest.approx(theirs.get("GPSLongitude"), abs=1e-6), path
        assert ours.get("camera", "").endswith(theirs.get("Model", "").strip()), path
        assert ours.get("title") == theirs.get("Title"), path
        assert ours["width"] / ours["height"] == pytest.approx(image.width / image.height, 0.01)
        assert read_metadata(path.read_bytes()) == ours


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_exif_and_xmp_in_each_format(suffix, tmp_path):
    path = tagged(
        tmp_path / f"a.{suffix}",
        *("-EXIF:DateTimeOriginal=2019:05:04 13:02:01", "-Make=NIKON CORPORATION"),
        *("-Model=NIKON D90", "-GPS:GPSLatitude=33.5", "-GPS:GPSLatitudeRef=S"),
        *("-GPS:GPSLongitude=70.25", "-GPS:GPSLongitudeRef=W", "-XMP:Title=Señor <b>"),
        *("-XMP:Subject=Rome", "-XMP:Subject=東京", "-XMP:Rating=4"),
    )
    assert read_metadata(path) == {
        "taken": "2019-05-04T13:02:01",
        "camera": "NIKON D90",
        "width": 30,
        "height": 20,
        "latitude": -33.5,
        "longitude": -70.25,
        "region": "Santiago Metropolitan",
        "country": "Chile",
        "title": "Señor <b>",
        "keywords": ["Rome", "東京"],
        "rating": 4,
    }


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("encoding", [[], ["-CodedCharacterSet=UTF8"]])
def test_iptc(suffix, encoding, tmp_path):
    tags = ["ObjectName=Café", "Keywords=a b", "Keywords=c", "Caption-Abstract=At noon"]
    tags += ["DateCreated=1975:02:03", "TimeCreated=12:30:00+02:00"]
    found = read_metadata(
        tagged(tmp_path / f"a.{suffix}", *encoding, *(f"-IPTC:{t}" for t in tags))
    )
    assert (found["title"], found["description"]) == ("Café", "At noon")
    assert (found["keywords"], found["taken"]) == (["a b", "c"], "1975-02-03T12:30:00")


def test_what_windows_explorer_writes(tmp_path):
    path = tagged(tmp_path / "a.jpg", "-XPTitle=Żubr", "-XPKeywords=a; b", "-EXIF:Rating=5")
    found = read_metadata(path)
    assert (found["title"], found["keywords"], found["rating"]) == ("Żubr", ["a", "b"], 5)


def test_a_sidecar_overrides_the_file_field_by_field(tmp_path):
    tags = ["-DateTimeOriginal=2001:01:01 01:01:01", "-XMP:Rating=5", "-XMP:Title=kept"]
    path, sidecar = tagged(tmp_path / "a.jpg", *tags), tmp_path / "a.xmp"
    corrected = ["-XMP:DateTimeOriginal=2002:02:02 02:02:02+09:00", "-XMP:Rating=0"]
    exiftool(*corrected, "-XMP:GPSLatitude=-1.5", "-XMP:GPSLongitude=2.25", sidecar)
    found = read_metadata(path, sidecar)
    assert (found["taken"], found["rating"], found["title"]) == ("2002-02-02T02:02:02", 0, "kept")
    assert (found["latitude"], found["longitude"]) == (-1.5, 2.25)


def xmp(attributes):
    return (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
        f'xmlns:xmp="http://ns.adobe.com/xap/1.0/" {attributes}/></rdf:RDF>'
    )


@pytest.mark.parametrize(
    "sidecar",
    [
        "",
        xmp('xmp:Rating="3"')[:-9],
        xmp('xmp:Rating="nan" xmp:CreateDate="2020-13-45"'),
        xmp('xmp:Rating="inf" xmp:CreateDate="0000-00-00"'),
        '<!DOCTYPE a [<!ENTITY stars "3">]>' + xmp('xmp:Rating="&stars;"'),
    ],
)
def test_a_broken_sidecar_costs_nothing_else(sidecar, tmp_path):
    exif = Image.Exif()
    exif[0x0110] = "Model 1"
    Image.new("RGB", (3, 2)).save(tmp_path / "a.jpg", exif=exif, xmp=xmp('xmp:Rating="2"').encode())
    (tmp_path / "a.xmp").write_text(sidecar)
    expected = {"camera": "Model 1", "width": 3, "height": 2, "rating": 2}
    assert read_metadata(tmp_path / "a.jpg", tmp_path / "a.xmp") == expected


def test_an_unset_clock_and_a_receiver_without_a_fix_give_nothing(tmp_path):
    unset = ["-n", "-DateTimeOriginal=0000:00:00 00:00:00", "-GPSLatitude=0", "-GPSLongitude=0"]
    path = tagged(tmp_path / "a.jpg", *unset, "-ImageDescription=OLYMPUS DIGITAL CAMERA")
    assert read_metadata(path) == {"width": 30, "height": 20}


@pytest.mark.parametrize(
    "tags",
    [
        ["-XMP:PersonInImage=Zoë", "-XMP:PersonInImage=Ali"],
        [
            "-XMP-mwg-rs:RegionInfo={RegionList=[{Name=Zoë,Type=Face},{Name=AF,Type=Focus},{Name=Ali}]}"
        ],
        ["-XMP-MP:RegionInfoMP={Regions=[{PersonDisplayName=Zoë},{PersonDisplayName=Ali}]}"],
        [
            "-XMP:PersonInImage=Zoë",
            "-XMP:PersonInImageWDetails=[{PersonName=Ali},{PersonName=Zoë}]",
        ],
    ],
)
@pytest.mark.parametrize("style", [[], ["-api", "Compact=Shorthand"]])
def test_people(tags, style, tmp_path):
    assert read_metadata(tagged(tmp_path / "a.jpg", *style, *tags))["people"] == ["Zoë", "Ali"]


@pytest.mark.parametrize(
    "tags",
    [
        ["-HierarchicalSubject=Places|Italy|Rome", "-HierarchicalSubject=darktable|exported"],
        ["-XMP-digiKam:TagsList=Places/Italy/Rome"],
        ["-LastKeywordXMP=Places/Italy/Rome"],
    ],
)
def test_the_parents_of_a_keyword_are_keywords(tags, tmp_path):
    found = read_metadata(tagged(tmp_path / "a.jpg", "-XMP:Subject=Rome", *tags))
    assert found["keywords"] == ["Rome", "Places", "Italy"]


@pytest.mark.parametrize(
    "tags",
    [
        ["-XMP-photoshop:City=Roma", "-XMP-photoshop:Country=Italia"],
        ["-XMP:LocationShown={City=Roma,CountryName=Italia}"],
        ["-IPTC:City=Roma", "-IPTC:Country-PrimaryLocationName=Italia"],
    ],
)
def test_a_place_that_the_file_names_comes_before_that_of_its_coordinates(tags, tmp_path):
    found = read_metadata(
        tagged(tmp_path / "a.jpg", *tags, "-GPSLatitude=41.9", "-GPSLongitude=12.5")
    )
    assert (found["city"], found["region"], found["country"]) == ("Roma", "Lazio", "Italia")
