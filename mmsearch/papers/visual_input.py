"""Where a training step gets its visual vectors: the cache, or pixels through the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from mmsearch.encoders.base import ImageEncoder
from mmsearch.papers.cnn import normalise
from mmsearch.photos.decoding.decode import load_image
from mmsearch.runtime.iteration import read_ahead

CANVAS = 256
CORNERS_AND_CENTRE = ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5))
SCALES = (1, 0.925, 0.875, 0.85)


@dataclass(frozen=True)
class Variant:
    """Wang et al., section 3.4: five crops, four scales and a vertical mirror make 40."""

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


@dataclass
class VisualInput:
    """With `cnn`, gradients flow into it; with `augment`, every use draws a new variant."""

    encoder: ImageEncoder
    paths: Sequence[Path]
    cnn: nn.Module | None = None
    augment: bool = False

    @cached_property
    def cached(self) -> Tensor:
        return torch.from_numpy(self.encoder.cached_images(self.paths)).to(self.encoder.device)

    def __call__(self, photos: np.ndarray) -> Tensor:
        """Unit vectors of the photos with these numbers, [photos, features]."""
        if self.cnn is None and not self.augment:
            return self.cached[torch.from_numpy(photos)]
        distinct, places = np.unique(photos, return_inverse=True)
        variants = torch.randint(len(VARIANTS), (len(distinct),)).tolist() if self.augment else []
        jobs = zip(distinct, variants or [None] * len(distinct), strict=True)
        pixels = np.stack(list(read_ahead(self._read, jobs, ahead=len(distinct))))
        if self.cnn is None:
            with torch.autocast(self.encoder.device.type, enabled=False):
                vectors = torch.tensor(self.encoder.encode_pixels(pixels))
        else:
            inputs = normalise(torch.from_numpy(pixels).to(self.encoder.device))
            vectors = F.normalize(self.cnn(inputs).float())
        return vectors.to(self.encoder.device)[torch.from_numpy(places)]

    def _read(self, job: tuple[int, int | None]) -> np.ndarray:
        photo, variant = job
        if variant is None:
            return self.encoder.prepare(self.paths[photo])
        image = load_image(self.paths[photo], min_side=self.encoder.decode_side)
        return VARIANTS[variant](image, self.encoder.side)
