"""Read an image's header, by its content, and leave its pixels for later.

`Image.open` would apply Pillow's pixel limit and its switch for truncated files. Both belong to
the application, so each format's reader is made here directly.
"""

import io
import re
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile, DibImageFile
from PIL.ExifTags import Base
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.rare_formats import open_float_tiff, open_jxl, open_psd
from mmsearch.photos.formats import RAW_SIGNATURE
from mmsearch.photos.metadata.containers import Exif, number

MAX_PIXELS = 300_000_000
UPRIGHT_FORMATS = ("TIFF", "HEIF", "JXL")  # their readers turn the pixels themselves
_SENSOR_DATA = (32803, 34892)  # TIFF's photometric values for a mosaic and for linear RAW
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's "flip"


class RawPhoto(NamedTuple):
    preview: Image.Image | None  # as the sensor lay, not yet upright
    orientation: int
    size: tuple[int, int]


class _Jpeg(JpegImageFile):
    _ended = False

    def load_read(self, read_bytes: int) -> bytes:
        """Supply a missing end marker. What the file lacks comes out grey, as in a viewer."""
        data = super().load_read(read_bytes)
        if data or self._ended:
            return data
        self._ended = True
        return b"\xff\xd9"

    def _read_dpi_from_exif(self) -> None:
        """Nothing needs it, and on flawed EXIF it warns or raises."""


class _Tiff(TiffImageFile):
    def load_prepare(self) -> None:
        """Allocate as Pillow does, without its pixel limit."""
        if self._im is None:
            self.im = Image.core.new(self.mode, self._tile_size)
        super().load_prepare()


def _open_heif(stream: BinaryIO) -> Image.Image:
    """Not by register_heif_opener(), which would change what the application's Image.open does."""
    from pillow_heif import HeifImageFile

    return HeifImageFile(stream)


_READERS: dict[bytes, Callable[[BinaryIO], Image.Image]] = {  # by how a file starts
    rb"\xff\xd8\xff": _Jpeg,
    rb"\x89PNG": PngImageFile,
    rb"GIF8": GifImageFile,
    rb"II[*+]\0|MM\0[*+]": lambda stream: open_float_tiff(stream) or _Tiff(stream),
    rb"8BPS": open_psd,
    rb"\xff\x0a|\0\0\0\x0cJXL ": open_jxl,
    rb"BM": BmpImageFile,
    rb"\x28\0\0\0": DibImageFile,
    rb".{8}WEBP": WebPImageFile,
    rb"....ftyp(....)*avi[fs]": AvifImageFile,
    rb"....ftyp(....)*(hei|hev|mif1|msf1)": _open_heif,
}


def open_image(stream: BinaryIO) -> Image.Image:
    """Raises PhotoError for an unknown format, and for an image over the pixel limit."""
    stream.seek(0)
    head = stream.read(64)
    stream.seek(0)
    check_pixels(*_canvas(head))
    for signature, reader in _READERS.items():
        if re.match(signature, head, re.DOTALL):
            image = reader(stream)
            check_pixels(*image.size)
            return image
    raise PhotoError(
        "it is not a JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC, AVIF, JPEG XL, PSD or RAW image. "
        "If it opens in a viewer, save it as one of those."
    )


def _canvas(head: bytes) -> tuple[int, int]:
    """The size of the formats whose readers allocate pixels as soon as they open."""
    if head.startswith(b"GIF8"):
        return int.from_bytes(head[6:8], "little"), int.from_bytes(head[8:10], "little")
    if head[8:16] == b"WEBPVP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head.startswith(b"\x89PNG") and head[12:16] == b"IHDR":
        return int.from_bytes(head[16:20]), int.from_bytes(head[20:24])
    return 0, 0


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PhotoError(
            f"its {width:,} x {height:,} pixels are over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels. Save a smaller copy."
        )


def is_raw(stream: BinaryIO) -> bool:
    """NEF, ARW, DNG and others are TIFF files whose first image is only a thumbnail."""
    stream.seek(0)
    if RAW_SIGNATURE.match(stream.read(16)):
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
    """By the camera's preview. If that is absent or below `min_side`, the sensor is developed."""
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
            data: Any = raw.extract_thumb().data
            is_jpeg = isinstance(data, bytes)
            preview = open_image(io.BytesIO(data)) if is_jpeg else Image.fromarray(data.squeeze())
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
