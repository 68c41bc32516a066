"""What Pillow does not read by itself: JPEG XL, PSD, floating-point colour, and arrays."""

import io
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import may_pass

pytestmark = pytest.mark.filterwarnings("error")

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def difference(source, expected=PIXELS):
    return np.abs(
        np.asarray(load_image(source, min_side=336), int) - np.atleast_3d(expected)
    ).mean()


def exif_bytes():
    exif = Image.Exif()
    exif[272] = "One"
    return exif.tobytes()[6:]


def tiff(levels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, levels, photometric="rgb" if levels.ndim == 3 else None, **options)
    return file.getvalue()


def psd(planes, mode=3, *, packed=False, version=1, resources=None):
    header = struct.pack(">H6xHLLHH", version, *planes.shape, planes.itemsize * 8, mode)
    blocks = b"".join(
        b"8BIM" + struct.pack(">H2xL", number, len(body)) + body + bytes(len(body) % 2)
        for number, body in (resources or {}).items()
    )
    rows = [row.tobytes() for plane in planes for row in plane]
    if packed:
        rows = [bytes([len(row) - 1]) + row for row in rows]
        rows = [len(row).to_bytes(2 * version) for row in rows] + rows
    layers = (4).to_bytes(4 * version) + bytes(4)
    start = b"8BPS" + header + bytes(4) + len(blocks).to_bytes(4) + blocks + layers
    return start + packed.to_bytes(2) + b"".join(rows)


@pytest.mark.parametrize("size", [(8, 16), (640, 480), (1000, 562), (9000, 3), (36, 30), (7, 600)])
def test_jpeg_xl_has_its_size_before_it_is_decoded(size):
    data = imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint16), effort=1)
    assert read_metadata(data) == {"width": size[0], "height": size[1]}


@pytest.mark.parametrize("is_packed", [False, True])
def test_jpeg_xl_with_its_metadata(is_packed):
    exif = bytes(4) + exif_bytes()
    box = b"brobExif" + imagecodecs.brotli_encode(exif) if is_packed else b"Exif" + exif
    data = imagecodecs.jpegxl_encode(PIXELS, lossless=True, usecontainer=True)
    data += (4 + len(box)).to_bytes(4) + box
    assert difference(data) == 0
    assert read_metadata(data) == {"camera": "One", "width": 30, "height": 20}


def test_jpeg_xl_is_turned_once():
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(PIXELS).convert("L").save(jpeg, "JPEG", exif=exif)
    data = imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue())
    assert difference(data, np.asarray(load_image(jpeg, min_side=336))) < 2
    assert read_metadata(data) == {"width": 20, "height": 30}


@pytest.mark.parametrize("bits", [5, 8, 10, 12, 14, 16])
@pytest.mark.parametrize("frames", [(), (2,)], ids=["still", "animation"])
def test_jpeg_xl_of_any_depth_is_as_bright(bits, frames):
    levels = (PIXELS / 255 * (2**bits - 1)).round().astype("u2" if bits > 8 else "u1")
    levels = np.tile(levels, (*frames, 1, 1, 1))
    data = imagecodecs.jpegxl_encode(levels, lossless=True, bitspersample=bits, effort=1)
    assert difference(data) < (3 if bits < 8 else 0.1)


def test_jpeg_xl_that_was_made_from_a_jpeg_keeps_its_profile():
    srgb, jpeg = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), io.BytesIO()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    Image.new("RGB", (30, 20), "red").save(jpeg, "JPEG", icc_profile=swapped)
    assert difference(imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue()), [[[0, 0, 255]]]) < 3


def test_without_its_extra_a_file_gets_the_command(monkeypatch):
    lzw = tiff((PIXELS / 255).astype("f4"), compression="lzw")
    for module, extra, data in [
        ("imagecodecs", "jxl", b"\xff\x0a..."),
        ("imagecodecs", "tiff", lzw),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(PhotoError, match=rf'pip install "\.\[{extra}\]"'):
            load_image(data, min_side=336)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), (">u2", 65535), (">f4", 1)])
@pytest.mark.parametrize(("packed", "version"), [(False, 1), (True, 1), (True, 2)])
def test_psd_of_any_depth_with_a_saved_selection(dtype, white, packed, version):
    levels = np.dstack([PIXELS, np.zeros((20, 30))]).transpose(2, 0, 1) * (white / 255)
    data = psd(levels.astype(dtype), packed=packed, version=version, resources={1058: exif_bytes()})
    assert difference(data) == 0
    assert read_metadata(data) == {"camera": "One", "width": 30, "height": 20}


def test_psd_in_grey_and_in_cmyk():
    planes = PIXELS.transpose(2, 0, 1)
    assert difference(psd(planes[:1], mode=1), PIXELS[..., 0]) == 0
    no_black = np.full((1, 20, 30), 255, np.uint8)
    assert difference(psd(np.vstack([planes, no_black]), mode=4)) == 0


def test_a_psd_without_a_flattened_picture_is_not_taken_for_a_blank():
    with pytest.raises(PhotoError, match="Maximize Compatibility"):
        difference(psd(PIXELS.transpose(2, 0, 1), resources={1057: b"\0\0\0\1\0"}))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize("white", [1, 255, 4095])
def test_floating_point_colour_on_any_scale(dtype, white):
    assert difference(tiff((PIXELS * (white / 255)).astype(dtype))) < 2


@pytest.mark.parametrize(
    "options", [{"compression": "zlib", "predictor": 3}, {"compression": "lzw", "tile": (16, 16)}]
)
def test_floating_point_colour_compressed(options):
    assert difference(tiff((PIXELS / 255).astype("f4"), **options)) == 0


def test_floating_point_colour_in_planes_with_alpha_or_turned():
    levels = (PIXELS / 255).astype("f4")
    assert difference(tiff(levels.transpose(2, 0, 1), planarconfig="separate")) == 0
    assert difference(tiff(np.dstack([levels, np.ones_like(levels[..., 0])]))) == 0
    turned = tiff(np.rot90(levels), extratags=[(274, "H", 1, 6)], metadata=None)
    assert difference(turned) == 0
    assert read_metadata(turned) == {"width": 30, "height": 20}


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize("highlight", [1.2, 40, 1e6, np.inf])
def test_highlights_are_clipped_and_darken_nothing(pixels, highlight):
    levels, expected = (pixels / 255).astype("f4"), pixels.copy()
    levels[:4], expected[:4] = highlight, 255
    levels[9, 9], expected[9, 9] = np.nan, 0
    assert difference(tiff(levels), expected) == 0


@pytest.mark.parametrize(
    "array",
    [
        PIXELS,
        PIXELS.transpose(2, 0, 1),
        PIXELS / 255,
        PIXELS.astype("f4"),
        PIXELS.astype(int),
        PIXELS.astype("u2") * 257,
        np.dstack([PIXELS, np.full((20, 30), 255, np.uint8)]),
    ],
)
def test_an_array_is_an_image(array):
    before = array.copy()
    assert difference(array) == 0
    assert read_metadata(array) == {"width": 30, "height": 20}
    assert (array == before).all()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros(768), r"shape \(768,\)"),
        (np.zeros((2, 20, 30, 3)), "height, width"),
        (np.zeros((0, 0, 3)), "height, width"),
        (PIXELS / 127.5 - 1, "normalised"),
        ("https://example.invalid/a.jpg", "URL.*Fetch it first"),
        ("s3://bucket/a.jpg", "URL.*Fetch it first"),
    ],
)
def test_what_is_no_image_gets_the_fix(source, cause):
    with pytest.raises(PhotoError, match=cause):
        load_image(source, min_side=336)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory that is enforced")
def test_a_lack_of_memory_is_never_taken_for_damage(tmp_path):
    image = Image.new("RGB", (2400, 2400), "teal")
    image.save(tmp_path / "a.jpg", progressive=True, subsampling=0)
    image.save(tmp_path / "a.png", compress_level=1)
    image.save(tmp_path / "a.webp", method=0)
    image.save(tmp_path / "a.tif", compression="tiff_adobe_deflate", strip_size=1 << 30)
    pillow_heif.from_pillow(image.resize((64, 64))).save(tmp_path / "a.heic")
    script = """
import os, resource, sys
from mmsearch.photos.decoding.decode import PhotoError, load_image
from mmsearch.photos.source import may_pass
for name in sys.argv[1:]:
    for megabytes in (4, 16, 32):
        if os.fork() == 0:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
            try:
                load_image(name, min_side=336)
            except PhotoError as error:
                print(name, may_pass(error), error.reason, flush=True)
            os._exit(0)
        os.wait()
"""
    names = sorted(path.name for path in tmp_path.iterdir())
    run = subprocess.run(
        [sys.executable, "-c", script, *names], cwd=tmp_path, capture_output=True, text=True
    )
    lines = run.stdout.splitlines()
    assert {line.split()[0] for line in lines} >= {"a.jpg", "a.png", "a.webp", "a.tif"}, run.stderr
    assert all(" True there was not enough memory" in line for line in lines), lines


def test_damage_does_not_pass():
    with pytest.raises(PhotoError, match="it is damaged") as caught:
        load_image(b"\xff\xd8\xff\xe0\0\x10JF", min_side=336)
    assert not may_pass(caught.value)
