"""The images that a caller gives: one, several, or a generator of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from mmsearch.arguments import as_list
from mmsearch.photos.decoding.opening import check_pixels
from mmsearch.photos.source import ImageSource, Turned, VideoFrame, as_image, blaming, read_photo


def is_lazy(images: Any) -> bool:
    """Whether they are made one by one, so that each may be gone once the next is made."""
    is_whole = isinstance(images, Sequence | Mapping) or hasattr(images, "__array__")
    return isinstance(images, Iterable) and not is_whole and not hasattr(images, "read")


def as_images(images: Any) -> list[ImageSource]:
    """An array of pixels is one image, unless it has four dimensions."""
    if is_lazy(images):
        return [lasting_copy(as_image(image)) for image in images]
    is_pixels = isinstance(images, np.ndarray) and images.dtype.kind in "buif"
    return [images] if is_pixels and images.ndim != 4 else as_list(images)


def lasting_copy(source: ImageSource) -> ImageSource:
    """Raises PhotoError. A turned file or a video is in a library, and will stay."""
    if not isinstance(source, Image.Image):
        return source if isinstance(source, bytes | Turned | VideoFrame) else read_photo(source)
    with blaming(source):
        check_pixels(*source.size)
        copy = source.copy()
    copy.format = source.format
    return copy
