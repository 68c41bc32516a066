"""What an XMP sidecar changes: the place, and which way up the photo is."""

import pickle

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import as_shown

STORED = Image.fromarray(np.kron([[0, 50, 100], [150, 200, 250]], np.ones((32, 32))).astype("u1"))


def sidecar(path, encoding="utf-8", **properties):
    spaces = 'xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"'
    attributes = " ".join(f'{k.replace("_", ":")}="{v}"' for k, v in properties.items())
    path.write_text(
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {spaces} {attributes}/></rdf:RDF>",
        encoding,
    )
    return path


def photo(path, orientation, image=STORED):
    exif = Image.Exif()
    exif[274] = orientation
    if path.suffix == ".heic":
        heic = pillow_heif.from_bytes("RGB", image.size, image.convert("RGB").tobytes())
        heic.save(path, exif=exif.tobytes())
    else:
        image.save(path, exif=exif)
    return path


@pytest.mark.parametrize(
    ("latitude", "longitude", "sides"),
    [
        ("20.5", "60.25", "SW"),
        ("-20.5", "-60.25", "SW"),
        ("-20.5", "-60.25", ("", "")),
        ("20,30.0", "60,15,0", ("South", "west")),
        ("20,30.0S", "60,15.0W ", ("", "")),
        ("20/1 300/10 0/1", "60/1 15/1 0/1", "SW"),
        ("S 20° 30'", "60 deg 15' West", ("", "")),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_south_west_however_it_is_written(latitude, longitude, sides, encoding, tmp_path):
    place = {"exif_GPSLatitude": latitude, "exif_GPSLongitude": longitude}
    place |= {"exif_GPSLatitudeRef": sides[0], "exif_GPSLongitudeRef": sides[1]}
    path = photo(tmp_path / "a.jpg", 1)
    found = read_metadata(path, sidecar(tmp_path / "a.xmp", encoding, **place))
    assert (found["latitude"], found["longitude"]) == (-20.5, -60.25)


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".heic"])
@pytest.mark.parametrize("own", [1, 2, 6])
def test_a_sidecars_orientation_replaces_the_files(suffix, own, tmp_path):
    path = photo(tmp_path / f"a{suffix}", own)
    for wanted in range(1, 9):
        found = read_metadata(path, sidecar(tmp_path / "a.xmp", tiff_Orientation=wanted))
        assert ("sidecar_turn" in found) == (wanted != own)
        shown = load_image(pickle.loads(pickle.dumps(as_shown(path, found))), min_side=336)
        with Image.open(photo(tmp_path / "expected.png", wanted)) as file:
            expected = ImageOps.exif_transpose(file)
        assert (found["width"], found["height"]) == shown.size == expected.size
        assert np.abs(np.asarray(shown.convert("L"), int) - np.asarray(expected)).mean() < 3


def test_an_export_that_shares_its_raw_files_sidecar_is_not_turned_twice(tmp_path):
    export = photo(tmp_path / "a.jpg", 1, STORED.rotate(-90, expand=True))
    sized = sidecar(tmp_path / "a.xmp", tiff_Orientation=6, tiff_ImageWidth=96, tiff_ImageLength=64)
    assert "sidecar_turn" not in read_metadata(export, sized)
    bare, twin = sidecar(tmp_path / "a.xmp", tiff_Orientation=6), photo(tmp_path / "a.tif", 6)
    assert "sidecar_turn" not in read_metadata(export, bare, raw_twin=twin)
    from_camera, twin = photo(tmp_path / "a.jpg", 1), photo(tmp_path / "a.tif", 1)
    assert read_metadata(from_camera, bare, raw_twin=twin)["sidecar_turn"] == 6
