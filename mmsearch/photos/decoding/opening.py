"""Read an image's header, by its content, and leave its pixels for later.

`Image.open` would apply Pillow's pixel limit and its switch for truncated files. Both belong to
the application, so each format's reader is made here directly.
"""

from collections.abc import Callable
from typing import BinaryIO

from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile, DibImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.rare_formats import is_float_tiff, open_float_tiff, open_jxl, open_psd

MAX_PIXELS = 300_000_000
UPRIGHT_FORMATS = ("TIFF", "HEIF", "JXL")  # their readers turn the pixels themselves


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


def open_image(stream: BinaryIO) -> Image.Image:
    """Raises PhotoError for an unknown format, and for an image over the pixel limit."""
    stream.seek(0)
    head = stream.read(64)
    stream.seek(0)
    check_pixels(*_canvas(head))
    image = _reader(head)(stream)
    check_pixels(*image.size)
    return image


def _reader(head: bytes) -> Callable[[BinaryIO], Image.Image]:
    if head.startswith(b"\xff\xd8\xff"):
        return _Jpeg
    if head.startswith(b"\x89PNG"):
        return PngImageFile
    if head.startswith(b"GIF8"):
        return GifImageFile
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return lambda stream: open_float_tiff(stream) if is_float_tiff(stream) else _Tiff(stream)
    if head.startswith(b"8BPS"):
        return open_psd
    if head.startswith((b"\xff\x0a", b"\0\0\0\x0cJXL ")):
        return open_jxl
    if head.startswith(b"BM"):
        return BmpImageFile
    if head.startswith(b"\x28\0\0\0"):
        return DibImageFile
    if head[8:12] == b"WEBP":
        from PIL.WebPImagePlugin import WebPImageFile

        return WebPImageFile
    brands = head[8 : int.from_bytes(head[:4])] if head[4:8] == b"ftyp" else b""
    if b"avif" in brands or b"avis" in brands:
        from PIL.AvifImagePlugin import AvifImageFile

        return AvifImageFile
    if any(brand in brands for brand in (b"hei", b"hev", b"mif1", b"msf1")):
        # Not register_heif_opener(), which would change what the application's Image.open does.
        from pillow_heif import HeifImageFile

        return HeifImageFile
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
