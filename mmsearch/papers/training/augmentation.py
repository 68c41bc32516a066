"""Wang et al., section 3.4: five crops, four scales and a vertical mirror make 40 variants."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

CANVAS = 256
CORNERS_AND_CENTRE = ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5))
SCALES = (1, 0.925, 0.875, 0.85)


@dataclass(frozen=True)
class Variant:
    position: tuple[float, float]  # of the crop, as a share of the room left and above
    scale: float
    mirrored: bool

    def __call__(self, image: Image.Image, side: int) -> np.ndarray:
        """uint8 [side, side, 3]."""
        canvas = image.resize((CANVAS, CANVAS), Image.Resampling.BILINEAR)
        size = round(CANVAS * self.scale)
        left, top = (round(share * (CANVAS - size)) for share in self.position)
        crop = canvas.crop((left, top, left + size, top + size))
        pixels = np.asarray(crop.resize((side, side), Image.Resampling.BILINEAR))
        return pixels[::-1] if self.mirrored else pixels


VARIANTS = [Variant(*each) for each in product(CORNERS_AND_CENTRE, SCALES, (False, True))]
