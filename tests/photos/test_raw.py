"""LibRaw on DNG files made here, laid out as cameras lay them out."""

import io
import os
import sys

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.finding import pairing
from mmsearch.photos.finding.walk import find_files, walk
from mmsearch.photos.metadata.blocks import file_blocks
from mmsearch.photos.metadata.merge import read_metadata


def dng(*, preview_height, orientation=1):
    """The preview is red on its left half and blue on its right. The sensor saw only green."""
    preview = np.zeros((preview_height, preview_height * 3 // 2, 3), np.uint8)
    half = preview.shape[1] // 2
    preview[:, :half, 0] = preview[:, half:, 2] = 255
    sensor = np.zeros((600, 900), np.uint16)
    sensor[::2, 1::2] = sensor[1::2, ::2] = 30000
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Maker"), (272, "s", 0, "One")]
    tags += [(274, "H", 1, orientation), (36867, "s", 0, "2020:01:02 03:04:05")]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(preview, subfiletype=1, subifds=1, extratags=tags, metadata=None)
        writer.write(sensor, photometric="cfa", subfiletype=0, extratags=mosaic, metadata=None)
    return file.getvalue()


def test_the_preview_is_used_and_turned_upright():
    data = dng(preview_height=400, orientation=6)
    image = load_image(data, min_side=336)
    assert image.size == (400, 600)
    assert (image.getpixel((200, 9)), image.getpixel((200, 590))) == ((255, 0, 0), (0, 0, 255))
    expected = {"taken": "2020-01-02T03:04:05", "camera": "Maker One", "width": 600, "height": 900}
    assert read_metadata(data) == expected


def test_with_only_a_thumbnail_the_sensor_is_developed():
    image = load_image(dng(preview_height=40, orientation=8), min_side=336)
    red, green, blue = image.getpixel((100, 100))
    assert image.size == (300, 450)
    assert green > 100 > max(red, blue)


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(PhotoError, match=r'pip install "\.\[raw\]"'):
        load_image(dng(preview_height=400), min_side=336)


def test_a_damaged_raw_file_is_a_photo_error():
    with pytest.raises(PhotoError, match="damaged"):
        load_image(b"FUJIFILMCCD-RAW " + bytes(500), min_side=336)


@pytest.mark.parametrize("head", [b"\0\0\0\x18ftypcrx ....CMT1", b"FUJIFILMCCD-RAW ..Exif\0\0"])
def test_exif_is_found_in_containers_that_are_not_tiff(head):
    exif = Image.Exif()
    exif[272] = "One"
    assert file_blocks(io.BytesIO(head + exif.tobytes()[6:])).main == {272: b"One\0"}


def test_a_preview_that_rawpy_cannot_extract_is_developed_instead(monkeypatch):
    class WithHevcPreview(rawpy.RawPy):
        def extract_thumb(self):
            raise NotImplementedError("thumb type: 4")

    monkeypatch.setattr(rawpy, "RawPy", WithHevcPreview)
    red, green, blue = load_image(dng(preview_height=400), min_side=336).getpixel((100, 100))
    assert green > 100 > max(red, blue)
    assert read_metadata(dng(preview_height=400))["width"] == 900


def namesakes(folder, model, time):
    exif = Image.Exif()
    exif[272], exif.get_ifd(0x8769)[36867] = model, time
    Image.new("RGB", (3, 2)).save(folder / "a.jpg", exif=exif)
    (folder / "a.dng").write_bytes(dng(preview_height=40))
    (folder / "a.xmp").write_text("the RAW file's")


@pytest.mark.parametrize(
    ("model", "time", "is_twin"),
    [
        ("One", "2020:01:02 03:04:06", True),
        ("Maker One", "2020:01:01 21:34:05", True),  # its time zone was corrected
        ("", "", True),
        ("Two", "2015:01:02 03:04:05", False),
        ("Two", "", False),
        ("One", "2023:01:02 03:04:05", False),  # the camera's counter went round
        ("One", "2020:01:02 05:11:40", False),
    ],
)
def test_a_jpeg_of_another_shot_does_not_hide_a_raw_file(
    model, time, is_twin, tmp_path, monkeypatch
):
    namesakes(tmp_path, model, time)
    files = walk(tmp_path).files
    twins = [(b"a.jpg", b"a.dng", (b"a.xmp",))]
    apart = [(b"a.dng", None, (b"a.xmp",)), (b"a.jpg", None, ())]
    assert [(f.path, f.raw_twin, f.sidecars) for f in files] == (twins if is_twin else apart)
    assert find_files(tmp_path, [b"a.dng"]).files == files[:1]
    monkeypatch.setattr(pairing, "is_same_shot", lambda *paths: pytest.fail("opened again"))
    assert walk(tmp_path, known={file.path: file for file in files}.get).files == files


def test_a_twin_that_is_replaced_is_compared_again(tmp_path):
    namesakes(tmp_path, "One", "")
    known = {file.path: file for file in walk(tmp_path).files}
    namesakes(tmp_path, "Two", "")
    os.utime(tmp_path / "a.jpg", (1, 1))
    assert (len(known), len(walk(tmp_path, known=known.get).files)) == (1, 2)
