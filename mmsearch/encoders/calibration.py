"""The samples from which quantise.py learns how large each channel is. No user's data is used."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SENTENCES = (
    "dog",
    "a red bicycle",
    "sunset over the sea",
    "two children are playing with a ball in a park",
    "a plate of pasta and a glass of wine on a wooden table next to a window",
    "screenshot of a train ticket, 12 march 2021",
    "eine frau mit hut wartet am bahnhof",
    "雪の中の猫",
)
PICTURES = 6


def pictures(side: int) -> np.ndarray:
    """uint8 [PICTURES, side, side, 3] of overlapping shapes, with photos' edges at every scale."""
    return np.stack([_dead_leaves(side, seed) for seed in range(PICTURES)])


def _dead_leaves(side: int, seed: int) -> np.ndarray:
    random, size = np.random.default_rng(seed), 2 * side
    palette = random.uniform(0, 255, (8, 1)) + random.normal(0, 40, (8, 3))
    image = Image.new("RGB", (size, size), "gray")
    draw = ImageDraw.Draw(image)
    radii = np.sort(size / 60 / random.uniform(1e-3, 1, 40 * 2**seed) ** 0.5)[::-1]
    for radius in radii:
        centre, reach = random.uniform(0, size, 2), radius * random.uniform(0.3, 1.5, 2)
        colour = (palette[random.integers(len(palette))] + random.normal(0, 15)).clip(0, 255)
        shape = draw.ellipse if random.random() < 0.6 else draw.rectangle
        shape([*(centre - reach), *(centre + reach)], fill=tuple(colour.astype(int)))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(seed % 3)).reduce(2))
    return (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
