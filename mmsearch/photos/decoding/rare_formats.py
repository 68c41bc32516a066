"""What Pillow does not read: floating-point TIFFs in colour, JPEG XL, and most Photoshop files."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.pixels import eight_bits, from_levels, turned, turned_size
from mmsearch.photos.metadata.containers import Exif, boxes, number

_FLOAT = 3
_BUILT_IN = (1, 8, 32773, 32946)  # the compressions none, Deflate and PackBits
_MOST_METADATA = 4_000_000  # bytes
_JXL_SHAPES = (None, 1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)  # width over height
# The counts of bits that each number of its header may have.
_JXL_SIZE, _JXL_PREVIEW = ((5,), (9, 13, 18, 30)), ((0, 0, 5, 9), (6, 8, 10, 12))
_JXL_ANIMATION = ((0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32), (1,))
_MODES = {1: "L", 2: "P", 3: "RGB", 4: "CMYK", 8: "L", 9: "LAB"}  # 8 is duotone
_TYPES = {8: "u1", 16: ">u2", 32: ">f4"}
_INFO = {1039: "icc_profile", 1058: "exif", 1060: "xmp"}  # by the number of the resource
_VERSION_INFO = 1057


class DeferredImage(Image.Image):
    """As with Pillow's own files, the size and `info` are known before `load` reads any pixel."""

    def __init__(
        self, format: str, size: tuple[int, int], info: Any, decode: Callable[[], Image.Image]
    ) -> None:
        super().__init__()
        self.format, self._size, self._mode, self.info = format, size, "RGB", info
        self._decode = decode

    def load(self) -> Any:
        if self._im is None:
            image = self._decode()
            self.im, self._size, self._mode = image.im, image.size, image.mode
        return super().load()


def open_float_tiff(stream: BinaryIO) -> Image.Image | None:
    """None for a TIFF that Pillow reads."""
    tag = partial(number, tags := Exif(stream).main)
    stream.seek(0)
    channels, orientation = tag(Base.SamplesPerPixel, 1), tag(Base.Orientation, 1)
    if tag(Base.SampleFormat) != _FLOAT or (channels <= 1 and tag(Base.BitsPerSample) == 32):
        return None

    def decode() -> Image.Image:
        import tifffile

        is_plain = tag(Base.Compression, 1) in _BUILT_IN and tag(Base.Predictor) != _FLOAT
        if not is_plain and not find_spec("imagecodecs"):
            raise PhotoError(str(MissingExtraError("this floating-point TIFF", "tiff")))
        if channels > 8:
            raise PhotoError("it has more channels than a photo. Save it in RGB.")
        stream.seek(0)
        with tifffile.TiffFile(stream, name="photo") as file:
            levels, axes = file.pages.first.asarray(maxworkers=1), file.pages.first.axes
        image = from_levels(np.moveaxis(levels, 0, -1) if axes == "SYX" else levels)
        return turned(image, orientation)

    size = turned_size((tag(Base.ImageWidth), tag(Base.ImageLength)), orientation)
    return DeferredImage("TIFF", size, {"icc_profile": tags.get(Base.InterColorProfile)}, decode)


def open_jxl(stream: BinaryIO) -> Image.Image:
    """imagecodecs gives only the pixels."""
    if not find_spec("imagecodecs"):
        raise PhotoError(str(MissingExtraError("JPEG XL", "jxl")))
    import imagecodecs

    data, parts = stream.read(), dict[bytes, bytes]()
    for kind, start, end in boxes(stream, 0, len(data)):
        body = data[start : min(end, start + _MOST_METADATA)]
        if kind == b"brob" and body[:4] in (b"Exif", b"xml "):
            with suppress(RuntimeError):
                unpacked = imagecodecs.brotli_decode(body[4:], out=_MOST_METADATA)
                kind, body = body[:4], bytes(unpacked)
        parts.setdefault(kind, body)
    code = parts.get(b"jxlc") or parts.get(b"jxlp", b"")[4:] or data
    exif = parts.get(b"Exif", b"")  # its first four bytes say where it starts
    info = {"exif": exif[4 + int.from_bytes(exif[:4]) :], "xmp": parts.get(b"xml ")}
    size, bits = _jxl_header(code)

    def decode() -> Image.Image:
        if b"jbrd" in parts:  # it was made from a JPEG, which has the profile
            with suppress(RuntimeError, SyntaxError):
                jpeg = JpegImageFile(io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)))
                info["icc_profile"] = jpeg.info.get("icc_profile")
        levels = imagecodecs.jpegxl_decode(data, index=0)
        return from_levels(levels, 2**bits - 1 if levels.dtype.kind == "u" else 1)

    return DeferredImage("JXL", size, info, decode)


def _jxl_header(code: bytes) -> tuple[tuple[int, int], int]:
    """The upright size, and the bits of a sample. ISO 18181-1: SizeHeader and ImageMetadata."""
    bits = int.from_bytes(code[2:64], "little")

    def take(*counts: int) -> int:
        """Of four counts, the next two bits choose one."""
        nonlocal bits
        count = counts[take(2)] if counts[1:] else counts[0]
        bits, value = divmod(bits, 1 << count)
        return value

    def size(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, int]:
        unit, counts = (8, small) if take(1) else (1, large)
        height, shape = unit * (take(*counts) + 1), _JXL_SHAPES[take(3)]
        return int(height * shape + 1e-6) if shape else unit * (take(*counts) + 1), height

    stored, orientation = size(*_JXL_SIZE), 1
    if take(1):  # everything else has its default
        return stored, 8
    if take(1):
        orientation = take(3) + 1
        for counts in (_JXL_SIZE, _JXL_PREVIEW):  # a size to show it at, and a preview's
            if take(1):
                size(*counts)
        for each in _JXL_ANIMATION if take(1) else ():
            take(*each)
    take(1)  # whether samples are floats, which come from 0 to 1 at any depth
    return turned_size(stored, orientation), (8, 10, 12, 0)[take(2)] or take(6) + 1


def open_psd(stream: BinaryIO) -> Image.Image:
    """Through the flattened picture that follows the layers."""
    version, channels, height, width, bits, kind = struct.unpack(">4xH6xHLLHH", stream.read(26))
    if kind not in _MODES or bits not in _TYPES:
        raise PhotoError("it is a Photoshop file in an unusual mode. Save it in RGB.")
    is_psb, mode = version == 2, _MODES[kind]
    palette = stream.read(int.from_bytes(stream.read(4)))
    resources = dict(_resources(stream.read(int.from_bytes(stream.read(4)))))
    start = stream.seek(int.from_bytes(stream.read(8 if is_psb else 4)), os.SEEK_CUR)  # the layers

    def decode() -> Image.Image:
        if resources.get(_VERSION_INFO, b"")[4:5] == b"\0":  # the picture is only a blank
            raise PhotoError("it holds only layers. Save it with Maximize Compatibility on.")
        stream.seek(start)
        is_packed = stream.read(2) == b"\0\1"
        if is_packed:  # the length of each row comes first
            stream.seek(channels * height * (4 if is_psb else 2), os.SEEK_CUR)
        # Further channels are selections, or a transparency that is laid on white already.
        bands = Image.getmodebands(mode)
        size, codec = (width * bits // 8, bands * height), "packbits" if is_packed else "raw"
        rows = np.asarray(Image.frombytes("L", size, stream.read(), codec, "L"))
        levels = rows.view(_TYPES[bits])
        if bits > 8:
            levels = eight_bits(levels)
        planes = (255 - levels if mode == "CMYK" else levels).reshape(bands, height, width)
        if mode != "P":
            return Image.merge(mode, [Image.fromarray(plane) for plane in planes])
        return Image.fromarray(np.frombuffer(palette, np.uint8).reshape(3, 256).T[planes[0]])

    info = {name: resources[number] for number, name in _INFO.items() if number in resources}
    return DeferredImage("PSD", (width, height), {**info, "photoshop": resources}, decode)


def _resources(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each is a number, a name and a body, padded to even lengths."""
    offset = 0
    while offset + 12 <= len(data):
        number, name_length = struct.unpack_from(">4xHB", data, offset)
        offset += 8 + name_length // 2 * 2
        length = int.from_bytes(data[offset : offset + 4])
        yield number, data[offset + 4 : offset + 4 + length]
        offset += 4 + length + length % 2
