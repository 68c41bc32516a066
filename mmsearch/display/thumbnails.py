"""Pictures that live inside the HTML, so that they survive wherever it goes."""

import base64
import io
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw

from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import ImageSource, as_image

if TYPE_CHECKING:
    from mmsearch.results.hits import Hit

SIDE = 270
MAX_BYTES = 13_000  # as base64 and with their labels, 50 stay under 1 MB
SURE = 0.5  # the confidence from which a hit counts as a match


def thumbnail_of(hit: "Hit", *, outline: bool = False) -> bytes | None:
    """None if the hit has no picture that can be read."""
    try:
        source = as_image(hit)
        if outline and hit.box:
            return thumbnail_jpeg(picture_of(hit, SIDE))
        return source if isinstance(source, bytes) else thumbnail_jpeg(source)
    except PhotoError:
        return None


def picture_of(hit: "Hit", side: int) -> Image.Image:
    """With its box outlined: in yellow for a match, and thinly in white for a guess."""
    image = load_image(as_image(hit), min_side=side)
    image.thumbnail((side, side))
    if hit.box:
        is_sure = hit.confidence is None or hit.confidence >= SURE
        width = 1 + (2 + max(image.size) // 600) * is_sure
        corners = [share * length for share, length in zip(hit.box, image.size * 2, strict=True)]
        draw = ImageDraw.Draw(image)
        draw.rectangle(corners, outline="black", width=width + 1)  # shows on a bright photo
        draw.rectangle(corners, outline="gold" if is_sure else "white", width=width)
    return image


def thumbnail_jpeg(source: ImageSource) -> bytes:
    """Upright, and without metadata. Raises PhotoError."""
    image, side = load_image(source, min_side=SIDE), SIDE
    while True:
        image.thumbnail((side, side))
        if len(content := jpeg(image, quality=70)) <= MAX_BYTES:
            return content
        side = side * 5 // 6


def jpeg(image: Image.Image, quality: int) -> bytes:
    # Pillow would carry the photo's comment over.
    image.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True, comment=b"")
    return file.getvalue()


def data_uri(content: bytes, kind: str = "image/jpeg") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
