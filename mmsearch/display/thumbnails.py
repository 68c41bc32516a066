"""Small pictures that live inside the HTML, so that they survive wherever it goes."""

import base64
import io
from pathlib import Path

from mmsearch.errors import PhotoError
from mmsearch.photos.decode import load_image

SIDE = 270
MAX_BYTES = 13_000  # as base64 and with their labels, 50 stay under 1 MB


def thumbnail_uri(path: Path) -> str | None:
    """An upright JPEG as a data URI, or None if the file cannot be read."""
    try:
        image = load_image(path, min_side=SIDE)
    except PhotoError:
        return None
    side = SIDE
    while True:
        image.thumbnail((side, side))
        file = io.BytesIO()
        image.save(file, "JPEG", quality=70, optimize=True)
        if file.tell() <= MAX_BYTES:
            return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
        side = side * 5 // 6
