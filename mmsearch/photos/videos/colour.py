"""A decoded frame as a player shows it on an ordinary screen: upright, unsqueezed, in sRGB."""

from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

PQ, HLG = 16, 18  # the transfer functions of HDR, as ITU-T H.273 numbers them
WHITE_NITS, HLG_PEAK_NITS = 203, 1000  # ITU-R BT.2408
KNEE = 0.5  # of white; what is brighter is compressed into the rest of the screen's range
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)  # ITU-R BT.2020
_TO_SRGB_PRIMARIES = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def played_size(frame: Any, pixel_aspect: Fraction | None) -> tuple[int, int]:
    size = round(frame.width * (pixel_aspect or 1)), frame.height
    return size[::-1] if round(frame.rotation / 90) % 2 else size


def as_played(frame: Any, pixel_aspect: Fraction | None, min_side: int) -> Image.Image:
    """A large frame shrinks to `min_side`."""
    width, height = frame.width * float(pixel_aspect or 1), frame.height
    scale, is_hdr = min(1, min_side / min(width, height)), frame.color_trc in (PQ, HLG)
    pixels = frame.reformat(
        max(1, round(width * scale)),
        max(1, round(height * scale)),
        "rgb48le" if is_hdr else "rgb24",
        interpolation="AREA",
        src_color_range=frame.color_range,
    ).to_ndarray()
    if is_hdr:
        signal = pixels.astype(np.float32) / 65535
        pixels = _tone_mapped(_pq_nits(signal) if frame.color_trc == PQ else _hlg_nits(signal))
    return Image.fromarray(pixels).rotate(90 * round(frame.rotation / 90), expand=True)


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    """ITU-R BT.2100, table 4."""
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """ITU-R BT.2100, table 5."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return HLG_PEAK_NITS * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene


def _tone_mapped(nits: np.ndarray) -> np.ndarray:
    light = np.maximum(nits @ _TO_SRGB_PRIMARIES.T / WHITE_NITS, 0)
    # The three channels are scaled alike, so that hues stay.
    peak = np.maximum(light.max(-1, keepdims=True), KNEE)
    light *= (KNEE + (1 - KNEE) * (peak - KNEE) / (peak + 1 - 2 * KNEE)) / peak
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded + 0.5).clip(0, 255).astype(np.uint8)
