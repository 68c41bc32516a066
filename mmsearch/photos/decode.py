"""From a file, bytes or a PIL image to upright RGB pixels."""

import io
import os
from typing import BinaryIO

from PIL import Image, ImageOps

from mmsearch.errors import PhotoError

ImageSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image


def load_image(source: ImageSource, *, min_side: int) -> Image.Image:
    """Decode as a viewer would show it. A large photo may shrink, but not below `min_side`."""
    try:
        if isinstance(source, Image.Image):
            return ImageOps.exif_transpose(source).convert("RGB")
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            image.draft("RGB", (min_side, min_side))
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError) as error:
        raise PhotoError(f"Cannot read the image: {error}") from error
