"""From a file, bytes, a PIL image or an array to upright RGB pixels."""

import io
from contextlib import nullcontext
from typing import BinaryIO

from PIL import Image

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.opening import (
    UPRIGHT_FORMATS,
    check_pixels,
    is_raw,
    open_image,
    open_raw,
)
from mmsearch.photos.decoding.pixels import to_eight_bits, to_srgb, turned
from mmsearch.photos.metadata.blocks import blocks_of
from mmsearch.photos.metadata.containers import without_metadata
from mmsearch.photos.source import ImageSource, Turned, VideoFrame, as_image, blaming, open_source
from mmsearch.photos.videos.reading import open_video
from mmsearch.runtime.forks import Lock

# Larger images decode one at a time, so that many threads do not each hold a gigabyte.
_LARGE_PIXELS = 40_000_000
_large = Lock()
_callers = Lock()


def load_image(source: ImageSource, *, min_side: int) -> Image.Image:
    """Decode as a viewer would show it, in sRGB. Raises PhotoError and nothing else.

    A large photo may shrink, but not below `min_side`, or two thirds of it for a HEIC's preview.
    """
    source = as_image(source)
    if isinstance(source, Turned):
        return turned(load_image(source.path, min_side=min_side), source.turn)
    if isinstance(source, VideoFrame):
        with open_video(source) as video:
            return video.image(video.frame_at(source.seconds), min_side)
    with blaming(source):
        if isinstance(source, Image.Image):
            check_pixels(*source.size)
            with _callers:  # a lazily opened image may be in the same batch twice
                source.load()
            return _shown(source, blocks_of(source).orientation, min_side)
        with open_source(source) as stream:
            if not is_raw(stream):
                return _load_despite_metadata(stream, min_side)
            raw = open_raw(stream, min_side=_smallest_preview(min_side))
            assert raw.preview is not None
            return _decode(raw.preview, raw.orientation, min_side)


def _load_despite_metadata(stream: BinaryIO, min_side: int) -> Image.Image:
    orientation = 1  # it may be read, and the flaw lie further on
    try:
        image = open_image(stream)
        if image.format not in UPRIGHT_FORMATS:
            orientation = blocks_of(image, stream).orientation
        return _decode(image, orientation, min_side)
    except (PhotoError, MemoryError):
        raise
    except Exception:  # Pillow gives up on a file for one bad checksum in a comment
        if (bare := without_metadata(stream)) is None:
            raise
    return _decode(open_image(io.BytesIO(bare)), orientation, min_side)


def _decode(image: Image.Image, orientation: int, min_side: int) -> Image.Image:
    large = image.width * image.height > _LARGE_PIXELS
    side = _smallest_preview(min_side) if image.format == "HEIF" else min_side
    if image.draft("RGB", (side, side)) and not image.info.get("progressive"):
        large = False
    with _large if large else nullcontext():
        image.load()
        return _shown(image, orientation, min_side)


def _smallest_preview(min_side: int) -> int:
    """An iPhone's preview may be 240 pixels high, and decodes a hundred times faster."""
    return max(min_side * 2 // 3, 1)


def _shown(image: Image.Image, orientation: int, min_side: int) -> Image.Image:
    """Always a new image, with no orientation or profile left to apply twice."""
    if 0 in image.size:
        raise PhotoError("it has no pixels. Pass an image of at least 1 x 1.")
    plain = to_eight_bits(image)
    if (factor := min(plain.size) // (2 * min_side)) > 1:
        plain = plain.reduce(factor)
    shown = turned(to_srgb(plain, image.info.get("icc_profile")), orientation)
    shown.info = {}
    return shown
