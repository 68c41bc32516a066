"""Tell by their pixels whether two photos are one picture, resized or saved again."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import ImageSource

LONGEST_SIDE = 1600  # at which the small print of a page or a screen still differs
SKETCH_SIDE, SHARPNESS_SIDE = 48, 800
# In levels of 255. benchmarks/ranking/duplicates.py shows what they let through.
SKETCH_TOLERANCE = 20.0
TOLERANCE = 32.0
SHIFT = 0.3  # pixels by which two ways of resizing may disagree about where an edge is
MOST_GAIN, MOST_OFFSET = 1.25, 25.0  # a change of brightness or of colour profile


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # no larger than LONGEST_SIDE
    decoded_size: tuple[int, int]

    def sketch(self) -> np.ndarray:
        """A short vector. A copy's lies within SKETCH_TOLERANCE."""
        small = self.image.convert("L").resize((SKETCH_SIDE,) * 2)
        levels = np.asarray(small, np.float32).ravel()
        return (levels - levels.mean()) / SKETCH_SIDE

    def sharpness(self) -> float:
        """Of two shots of one scene, the sharper has more, whatever their exposure and noise."""
        grey = self.image.convert("L").resize(_size(self.image, SHARPNESS_SIDE))
        levels = np.asarray(grey.filter(ImageFilter.BoxBlur(1)), np.float32)
        if min(levels.shape) < 2:
            return 0.0
        # The steepest edges stand above noise. A shake blurs those of one direction.
        steepest = [np.quantile(np.abs(slope), (0.99, 0.999)) for slope in np.gradient(levels)]
        return float(np.sqrt(np.prod(np.mean(steepest, axis=1))) / (levels.std() + 1))


def read_picture(source: ImageSource) -> Picture:
    """Raises PhotoError."""
    image = load_image(source, min_side=LONGEST_SIDE // 2)
    return Picture(image.resize(_size(image, min(LONGEST_SIDE, max(image.size)))), image.size)


def difference(one: Picture, other: Picture) -> float:
    """The largest anywhere, since two bills differ in a few digits and a copy differs nowhere."""
    size, shift = one.image.size, 0.0
    if one.decoded_size != other.decoded_size:  # resizing leaves traces in the finest detail
        smaller = min(max(one.decoded_size), max(other.decoded_size))
        size, shift = _size(one.image, min(LONGEST_SIDE, 2 * smaller // 3)), SHIFT
    first, second = (_levels(each.image, size) for each in (one, other))
    largest = 0.0
    for a, b in zip(first, second, strict=True):
        b = _toned_like(b, a)
        slope = sum(np.abs(np.gradient(a + b, axis=axis)) for axis in (0, 1) if a.shape[axis] > 1)
        largest = max(largest, float((np.abs(a - b) - shift / 2 * slope).max()))
    return largest


def _size(image: Image.Image, longer_side: int) -> tuple[int, int]:
    scale = longer_side / max(image.size)
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _levels(image: Image.Image, size: tuple[int, int]) -> list[np.ndarray]:
    smooth = image.resize(size).filter(ImageFilter.BoxBlur(0.5)).convert("YCbCr")
    # JPEG keeps colour only coarsely, but a small change in it is plain to see.
    brightness, *colours = smooth.split()
    coarse = [2 * np.asarray(band.reduce(8), np.float32) for band in colours]
    return [np.asarray(brightness, np.float32), *coarse]


def _toned_like(levels: np.ndarray, other: np.ndarray) -> np.ndarray:
    gain = np.clip((other.std() + 1) / (levels.std() + 1), 1 / MOST_GAIN, MOST_GAIN)
    offset = np.clip(other.mean() - levels.mean(), -MOST_OFFSET, MOST_OFFSET)
    return (levels - levels.mean()) * gain + (levels.mean() + offset)
