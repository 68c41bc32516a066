"""Camera RAW files, through the preview that the camera put in them."""

import io
from dataclasses import dataclass
from typing import Any, BinaryIO

from PIL import Image
from PIL.ExifTags import Base

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos import formats
from mmsearch.photos.decoding.opening import check_pixels, open_image
from mmsearch.photos.metadata.exif import Exif, number

_SENSOR_DATA = (32803, 34892)  # TIFF's photometric values for a mosaic and for linear RAW
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's "flip"


@dataclass(frozen=True)
class RawPhoto:
    preview: Image.Image | None  # as the sensor lay, not yet upright
    orientation: int
    size: tuple[int, int]


def is_raw(stream: BinaryIO) -> bool:
    """NEF, ARW, DNG and others are TIFF files whose first image is only a thumbnail."""
    stream.seek(0)
    if formats.starts_as_raw(stream.read(16)):
        return True
    tiff = Exif(stream)
    inner = tiff.children(Base.SubIFDs)
    kinds = [number(tags, Base.PhotometricInterpretation) for tags in (tiff.main, *inner)]
    return (
        Base.DNGVersion in tiff.main
        or any(kind in _SENSOR_DATA for kind in kinds)
        or (bool(inner) and Base.ImageWidth not in tiff.main)
    )


def open_raw(stream: BinaryIO, *, min_side: int = 0) -> RawPhoto:
    """Where the preview is absent or below `min_side`, the sensor's data is developed instead."""
    try:
        import rawpy
    except ModuleNotFoundError:
        raise PhotoError(str(MissingExtraError("camera RAW", "raw"))) from None
    stream.seek(0)
    with rawpy.RawPy() as raw:
        raw.open_buffer(stream)
        sizes = raw.sizes
        check_pixels(sizes.width, sizes.height)
        try:
            preview = _preview(raw)
        # rawpy has not implemented the HEVC preview of a CR3 that was shot in HDR.
        except (rawpy.LibRawError, NotImplementedError, PhotoError, OSError, SyntaxError):
            preview = None
        if min_side and (preview is None or min(preview.size) < min_side):
            try:
                pixels = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
                preview = Image.fromarray(pixels.squeeze())
            except rawpy.LibRawError:
                if preview is None:
                    raise
    return RawPhoto(preview, _ORIENTATIONS[sizes.flip & 7], (sizes.width, sizes.height))


def _preview(raw: Any) -> Image.Image:
    data = raw.extract_thumb().data
    if isinstance(data, bytes):
        return open_image(io.BytesIO(data))
    return Image.fromarray(data.squeeze())
