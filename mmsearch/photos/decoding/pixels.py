"""From pixels of any type, colour mode, profile and orientation to upright 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from mmsearch.errors import PhotoError

_CHANNELS = (1, 2, 3, 4)  # grey or RGB, each with or without alpha
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "CMYK")

# A mean change of colour, in levels of 255. The encoders were trained without colour management, so
# profiles near sRGB (Display P3 8, Adobe RGB 9) are left alone, and others (ProPhoto 21) applied.
_NEAR_SRGB = 12
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def are_vectors(array: np.ndarray) -> bool:
    """Every encoder's have unit length. A picture's rows have not, unless each is one white dot."""
    if array.dtype.kind != "f" or array.ndim not in (1, 2) or not array.size or array.max() >= 1:
        return False
    return bool(np.allclose(np.linalg.norm(array.astype(np.float32), axis=-1), 1, atol=0.01))


def array_image(array: np.ndarray) -> Image.Image:
    """A copy of a caller's array: [height, width], with any channels last or first."""
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and array.shape[0] in _CHANNELS:
        array = np.moveaxis(array, 0, 2)
    is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
    if not is_image or not array.size or array.dtype.kind not in "buif":
        raise PhotoError(
            f"it is an array of {array.dtype} with shape {array.shape}. "
            "Pass numbers as [height, width] or [height, width, 3], in the order red, green, blue."
        )
    if np.mean(array < -0.1 * min(array.max(), 1)) > 0.01:
        raise PhotoError(
            "its pixels are negative, as if normalised for a network. "
            "Pass them from 0 to 1, or from 0 to 255."
        )
    return from_levels(array.copy())


def from_levels(levels: np.ndarray, white: int | None = None) -> Image.Image:
    """[height, width] or [height, width, channels], with alpha as the second or fourth."""
    levels = np.atleast_3d(levels)
    colours = 1 if levels.shape[2] < 3 else 3
    if levels.dtype != np.uint8 or white not in (None, 255):
        parts = levels[..., :colours], levels[..., colours : colours + 1]
        levels = np.dstack([eight_bits(part, white) for part in parts])
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels[..., : colours + 1])


def eight_bits(levels: np.ndarray, white: int | None = None) -> np.ndarray:
    scaled = np.nan_to_num(levels.astype(np.float32), copy=False, posinf=1e30, neginf=0)
    is_16_bit = levels.dtype.kind == "u" and levels.itemsize == 2
    scaled *= 255 / (white or (65535 if is_16_bit else _white(scaled)))
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _white(levels: np.ndarray) -> float:
    """Floats and 32-bit integers do not say what white is. Highlights may be far brighter."""
    step = max(min(levels.shape[:2]) // 256, 1)
    sample = levels[::step, ::step]
    lit = sample[sample > 0]
    if not lit.size or np.median(lit) <= 1:
        return 1
    top = float(np.quantile(lit, 0.99))
    return next((white for white in (255, 65535) if white / 8 < top < white * 1.1), top)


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


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation > 4 else size


def turn_between(shown: int, wanted: int) -> int:
    """What turns an image that is shown in one orientation into the other."""
    corners = Image.frombytes("L", (2, 2), bytes(range(4)))
    start, goal = turned(corners, shown), turned(corners, wanted)
    return next(turn for turn in range(1, 9) if turned(start, turn) == goal)
