"""JPEG XL, with the `jxl` extra."""

from typing import BinaryIO

from PIL import Image

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.arrays import from_levels
from mmsearch.photos.decoding.deferred import DeferredImage


def open_jxl(stream: BinaryIO) -> Image.Image:
    try:
        import pyjpegxl
    except ModuleNotFoundError:
        raise PhotoError(str(MissingExtraError("JPEG XL", "jxl"))) from None
    data = stream.read()
    header = pyjpegxl.probe(data)
    exif = header.exif or b""  # its first four bytes say where it starts
    info = {
        "exif": exif[4 + int.from_bytes(exif[:4]) :],
        "xmp": header.xmp,
        "icc_profile": header.icc,
    }

    def decode() -> Image.Image:
        return from_levels(pyjpegxl.decode_to_numpy(data, dtype="uint8")[1])

    return DeferredImage("JXL", (header.width, header.height), info, decode)
