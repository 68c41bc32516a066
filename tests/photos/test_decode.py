import io
import os
import struct
import subprocess
import sys
import zlib
from unittest.mock import Mock

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from mmsearch.errors import InputError, PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import MAX_FILE_BYTES, may_pass

pytestmark = pytest.mark.filterwarnings("error")

# How a camera that is held each way stores an upright scene.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF"]


@pytest.fixture(scope="module")
def cat(sample_photos):
    with Image.open(sample_photos["cat"]) as image:
        return Image.fromarray(np.asarray(image.resize((144, 96))))


def saved(image, format, **options):
    file = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_bytes(image.mode, image.size, image.tobytes()).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def held(image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return image.transpose(STORED[orientation]) if orientation > 1 else image, exif.tobytes()


def load(source):
    return load_image(source, min_side=336)


def difference(image, expected):
    assert (image.mode, image.size) == ("RGB", expected.size)
    return np.abs(np.asarray(image, int) - np.asarray(expected.convert("RGB"), int)).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_a_format_is_told_by_content_not_by_name(cat, format, tmp_path):
    (tmp_path / "wrong.NEF").write_bytes(saved(cat, format))
    assert difference(load(tmp_path / "wrong.NEF"), cat) < 6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_orientation_is_applied_once(cat, format, orientation):
    stored, exif = held(cat, orientation)
    data = saved(stored, format, exif=exif)
    upright = load(data)
    assert difference(upright, cat) < 6
    assert difference(load(upright), upright) == 0
    assert (read_metadata(data)["width"], read_metadata(data)["height"]) == cat.size
    if format != "HEIF":
        with Image.open(io.BytesIO(data)) as opened:
            assert difference(load(opened), cat) < 6


def test_all_eight_orientations_give_the_same_vector(cat, model):
    stored = [held(cat, orientation) for orientation in range(1, 9)]
    vectors = model.encode_images([saved(image, "PNG", exif=exif) for image, exif in stored])
    assert (vectors @ vectors[0]).min() > 0.9999


def test_real_files_in_every_orientation_look_alike(data_folder):
    camera = data_folder / "camera"
    first, *others = (load(path) for path in sorted(camera.glob("orientation/*.jpg")))
    assert len(others) == 7
    assert max(difference(other, first) for other in others) < 4
    assert (
        difference(load(camera / "avif/kimono.rotate90.avif"), load(camera / "avif/kimono.avif"))
        < 6
    )


def test_an_ordinary_jpeg_is_pillows_reduced_decode_exactly(cat):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = saved(cat.resize((4000, 3000)), "JPEG", icc_profile=srgb)
    plain = Image.open(io.BytesIO(data))
    plain.draft("RGB", (336, 336))
    assert plain.size == (500, 375)
    assert difference(load(data), plain) == 0


def test_a_heic_is_read_from_its_preview_if_that_is_large_enough(cat):
    stored, exif = held(cat.resize((720, 480)), 6)
    preview = load(saved(stored, "HEIF", exif=exif, thumbnails=[360]))
    assert difference(preview, cat.resize((360, 240))) < 6
    assert load(saved(stored, "HEIF", exif=exif, thumbnails=[120])).size == (720, 480)


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("L", "JPEG"),
        ("P", "PNG"),
        ("1", "PNG"),
        ("LAB", "TIFF"),
    ],
)
def test_colour_modes_look_as_in_a_viewer(cat, mode, format):
    image = cat.quantize() if mode == "P" else cat.convert(mode)
    assert difference(load(saved(image, format)), image if mode in ("L", "1") else cat) < 5


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [("<u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("i4", 65535, "TIFF"), ("f4", 1, "TIFF")],
)
def test_deep_grey_is_scaled_not_clipped(cat, dtype, white, format):
    deep = Image.fromarray((np.asarray(cat.convert("L")) / 255 * white).astype(dtype))
    assert difference(load(saved(deep, format)), cat.convert("L")) < 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB"])
def test_what_is_transparent_is_white(mode):
    image = Image.new(mode, (2, 1))
    if mode == "P":
        image.putpalette([0, 0, 0, 9, 9, 9])
    image.putpixel((1, 0), {"RGBA": (9, 9, 9, 255), "LA": (9, 255), "P": 1, "RGB": (9, 9, 9)}[mode])
    options = {"P": {"transparency": 0}, "RGB": {"transparency": (0, 0, 0)}}.get(mode, {})
    assert np.asarray(load(saved(image, "PNG", **options))).tolist() == [[[255] * 3, [9] * 3]]


def test_a_profile_near_srgb_is_left_alone(sample_photos):
    with Image.open(sample_photos["rocket"]) as stored:
        assert b"Adobe RGB" in stored.info["icc_profile"]
        assert difference(load(sample_photos["rocket"]), stored) == 0


def test_a_profile_far_from_srgb_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    data = saved(Image.new("RGB", (4, 4), "red"), "PNG", icc_profile=swapped)
    assert difference(load(data), Image.new("RGB", (4, 4), "blue")) < 1


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lost", [1, 2, 200])
def test_a_jpeg_without_its_last_bytes_is_read(cat, progressive, lost):
    data = saved(cat, "JPEG", quality=95, progressive=progressive)
    assert difference(load(data[:-lost]), cat) < 5


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF"])
def test_broken_metadata_never_costs_the_photo(cat, format):
    exif = Image.Exif()
    exif[0x010F] = "a maker"
    good = exif.tobytes()[6:]
    data = saved(cat, format, exif=exif.tobytes(), icc_profile=b"not a profile")
    assert good in data
    for broken in (b"\x7f" * len(good), good[:8].ljust(len(good), b"\x7f")):
        assert difference(load(data.replace(good, broken)), cat) < 6


def test_a_png_with_a_huge_comment_is_read(cat):
    text = PngInfo()
    text.add_text("workflow", "x" * 3_000_000, zip=True)
    assert difference(load(saved(cat, "PNG", pnginfo=text)), cat) == 0


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_photo_of_200_megapixels_is_read(format):
    options = {"compression": "packbits"} if format == "TIFF" else {}
    data = saved(Image.new("L", (16320, 12240), 200), format, **options)
    assert load(data).getpixel((9, 9)) == (200, 200, 200)
    assert read_metadata(data)["width"] == 16320


def test_input_past_the_limits_is_refused_without_being_decoded(cat, tmp_path):
    resource = pytest.importorskip("resource")
    jpeg, png, gif = (saved(cat, format) for format in ("JPEG", "PNG", "GIF"))
    header = b"IHDR" + struct.pack(">LL", 30000, 30000) + png[24:29]
    (tmp_path / "a").write_bytes(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:])
    (tmp_path / "b").write_bytes(jpeg.replace(struct.pack(">HH", 96, 144), b"\x75\x30" * 2))
    (tmp_path / "c").write_bytes(gif[:6] + b"\x30\x75" * 2 + gif[10:])
    (tmp_path / "d").write_bytes(jpeg)
    os.truncate(tmp_path / "d", MAX_FILE_BYTES + 1)
    script = f"""
import resource, sys, tracemalloc
from mmsearch.photos.decoding.decode import PhotoError, load_image
before = resource.getrusage({resource.RUSAGE_SELF}).ru_maxrss
for name in "abcd":
    try:
        load_image(name, min_side=336)
    except PhotoError as error:
        print(error)
grown = resource.getrusage({resource.RUSAGE_SELF}).ru_maxrss - before
assert grown / (1e6 if sys.platform == "darwin" else 1e3) < 50
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count(b"over the limit of 300 megapixels") == 3
    assert run.stdout.count(b"over the limit of 1,000 MB") == 1


def test_a_callers_image_is_left_as_it_was(cat):
    stored, exif = held(cat.resize((2100, 1400)), 6)
    image = Image.open(io.BytesIO(saved(stored, "JPEG", exif=exif)))
    info = dict(image.info)
    assert load(image).size == (1050, 700)
    assert (image.size, image.info) == ((1400, 2100), info)
    assert difference(ImageOps.exif_transpose(image), cat.resize((2100, 1400))) < 3
    assert load(cat) is not cat


def test_streams_are_read_from_their_start_and_stay_open(cat):
    stream = io.BytesIO(saved(cat, "PNG"))
    assert difference(load(stream), load(stream)) == 0
    reader, writer = os.pipe()
    os.write(writer, saved(cat, "JPEG"))
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert difference(load(pipe), cat) < 6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"<html>", "is not a JPEG"),
        (b"\xff\xd8\xff\xe0\0\x10JF", "is damaged"),
        ("pipe", "not a regular file"),
    ],
)
def test_an_error_names_the_file_and_the_cause(content, cause, tmp_path):
    path = tmp_path / "holiday.jpg"
    if content == "pipe":
        os.mkfifo(path)
    elif content is not None:
        path.write_bytes(content)
    with pytest.raises(PhotoError, match=f"holiday.jpg: .*{cause}") as caught:
        load(path)
    assert "holiday" not in caught.value.reason
    assert read_metadata(path) == {}


@pytest.mark.parametrize("source", [None, 3, [[0]], io.StringIO("text")])
def test_other_types_are_refused(source):
    with pytest.raises(PhotoError, match="Pass a path, bytes"):
        load(source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_gives_an_image_or_a_photo_error(cat, format):
    random = np.random.default_rng(0)
    data = np.frombuffer(saved(cat, format, exif=held(cat, 3)[1]), np.uint8)
    outcomes = set()
    for _ in range(40):
        damaged = data[: random.choice([len(data), random.integers(1, len(data))])].copy()
        damaged[random.integers(0, min(len(damaged), 400), 3)] = random.integers(0, 256, 3)
        assert isinstance(read_metadata(damaged.tobytes()), dict)
        try:
            outcomes.add(load(damaged.tobytes()).mode)
        except PhotoError:
            outcomes.add("refused")
    assert outcomes <= {"RGB", "refused"}


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("shape", [(5, 48), (1, 768), (48,)])
def test_vectors_are_not_taken_for_a_picture(shape, dtype):
    rows = np.random.default_rng(0).normal(size=shape)
    for vectors in (rows, abs(rows)):
        unit = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
        with pytest.raises(InputError, match="add_vectors"):
            load_image(unit.astype(dtype), min_side=8)
    assert load_image(np.eye(64), min_side=64).size == (64, 64)


@pytest.mark.parametrize("bug", [TypeError, AttributeError, ImportError])
def test_a_bug_is_neither_called_damage_nor_remembered(bug, tmp_path, monkeypatch):
    Image.new("RGB", (3, 2)).save(tmp_path / "a.jpg")
    monkeypatch.setattr("mmsearch.photos.decoding.decode.to_srgb", Mock(side_effect=bug("changed")))
    with pytest.raises(PhotoError, match=f"a bug .{bug.__name__}: changed") as raised:
        load_image(tmp_path / "a.jpg", min_side=8)
    assert may_pass(raised.value) and "damaged" not in str(raised.value)
