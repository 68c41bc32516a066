"""From arrays of pixels, of any type and scale, to 8-bit images."""

import numpy as np
from PIL import Image

from mmsearch.errors import PhotoError

_CHANNELS = (1, 2, 3, 4)  # grey or RGB, each with or without alpha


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


def from_levels(levels: np.ndarray) -> Image.Image:
    """[height, width] or [height, width, channels], with alpha as the second or fourth."""
    levels = np.atleast_3d(levels)
    colours = 1 if levels.shape[2] < 3 else 3
    if levels.dtype != np.uint8:
        parts = levels[..., :colours], levels[..., colours : colours + 1]
        levels = np.dstack([eight_bits(part) for part in parts])
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels[..., : colours + 1])


def eight_bits(levels: np.ndarray) -> np.ndarray:
    scaled = np.nan_to_num(levels.astype(np.float32), copy=False, posinf=1e30, neginf=0)
    is_16_bit = levels.dtype.kind == "u" and levels.itemsize == 2
    scaled *= 255 / (65535 if is_16_bit else _white(scaled))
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
