"""The floating-point TIFFs that Pillow does not read: those in colour, or of 16 or 64 bits."""

from importlib.util import find_spec
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.arrays import from_levels
from mmsearch.photos.decoding.deferred import DeferredImage
from mmsearch.photos.decoding.orientation import turned, turned_size
from mmsearch.photos.metadata.exif import Exif, Tags, number

_FLOAT = 3
_BUILT_IN = (1, 8, 32773, 32946)  # the compressions none, Deflate and PackBits


def is_float_tiff(stream: BinaryIO) -> bool:
    tags = Exif(stream).main
    stream.seek(0)
    return number(tags, Base.SampleFormat) == _FLOAT and (
        (number(tags, Base.SamplesPerPixel) or 1) > 1 or number(tags, Base.BitsPerSample) != 32
    )


def open_float_tiff(stream: BinaryIO) -> Image.Image:
    tags = Exif(stream).main
    orientation = number(tags, Base.Orientation) or 1
    size = turned_size((number(tags, Base.ImageWidth), number(tags, Base.ImageLength)), orientation)
    info = {"icc_profile": tags.get(Base.InterColorProfile)}
    return DeferredImage("TIFF", size, info, lambda: turned(_decode(stream, tags), orientation))


def _decode(stream: BinaryIO, tags: Tags) -> Image.Image:
    import tifffile

    is_plain = (number(tags, Base.Compression) or 1) in _BUILT_IN
    if not (is_plain and number(tags, Base.Predictor) != _FLOAT) and not find_spec("imagecodecs"):
        raise PhotoError(str(MissingExtraError("this floating-point TIFF", "tiff")))
    if (number(tags, Base.SamplesPerPixel) or 1) > 8:
        raise PhotoError("it has more channels than a photo. Save it in RGB.")
    stream.seek(0)
    with tifffile.TiffFile(stream, name="photo") as file:
        page = file.pages.first
        levels = page.asarray(maxworkers=1)
        return from_levels(np.moveaxis(levels, 0, -1) if page.axes == "SYX" else levels)
