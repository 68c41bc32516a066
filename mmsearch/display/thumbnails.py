"""Small pictures that live inside the HTML, so that they survive wherever it goes."""

import base64
import io
from typing import Any

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import ImageSource, as_image

SIDE = 270
MAX_BYTES = 13_000  # as base64 and with their labels, 50 stay under 1 MB


def thumbnail_of(hit: Any) -> bytes | None:
    """None if the hit has no picture that can be read."""
    try:
        source = as_image(hit)
        return source if isinstance(source, bytes) else thumbnail_jpeg(source)
    except PhotoError:
        return None


def data_uri(content: bytes, kind: str = "image/jpeg") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail_jpeg(source: ImageSource) -> bytes:
    """Upright, and without metadata. Raises PhotoError."""
    image, side = load_image(source, min_side=SIDE), SIDE
    while True:
        image.thumbnail((side, side))
        file = io.BytesIO()
        image.save(file, "JPEG", quality=70, optimize=True)
        if file.tell() <= MAX_BYTES:
            return file.getvalue()
        side = side * 5 // 6
