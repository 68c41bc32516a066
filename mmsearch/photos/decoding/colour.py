"""From any colour mode and profile to the 8-bit sRGB that a viewer shows."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from mmsearch.photos.decoding.arrays import from_levels

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "CMYK")

# A mean change of colour, in levels of 255. The encoders were trained without colour management, so
# profiles near sRGB (Display P3 8, Adobe RGB 9) are left alone, and others (ProPhoto 21) applied.
_NEAR_SRGB = 12


def to_eight_bits(image: Image.Image) -> Image.Image:
    """In a mode that can be resized. Pillow's own conversion clips 16-bit grey to white."""
    if image.mode.startswith("I") or image.mode == "F":
        return from_levels(np.asarray(image))
    if image.mode in _PLAIN_MODES and "transparency" not in image.info:
        return image
    if image.mode in ("1", "La"):
        return image.convert("L" if image.mode == "1" else "LA")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Apply the ICC `profile`, if it is usable, and lay what is transparent on white."""
    alpha = None
    if image.mode in ("LA", "RGBA"):
        image, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    shown = transform.apply(image) if transform else image.convert("RGB")
    if alpha is None:
        return shown
    return Image.composite(shown, Image.new("RGB", image.size, "white"), alpha)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a broken profile, and for one that changes little."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
        )
    except (ImageCms.PyCMSError, OSError, ValueError):
        return None
    colours = bytes(np.array(list(product((0, 64, 128, 192, 255), repeat=len(mode))), np.uint8))
    probe = Image.frombytes(mode, (5 ** len(mode), 1), colours)
    change = np.array(transform.apply(probe), int) - np.array(probe.convert("RGB"), int)
    return transform if np.abs(change).mean() > _NEAR_SRGB else None
