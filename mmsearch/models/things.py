"""What the default encoder knows of things: their vectors, their region term and their cutoffs.

It belongs to the encoder, so every caption model on that one has it. It is made by
`python -m benchmarks.ranking.fit_things`, and docs/ranking.md explains it.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from mmsearch.encoders.regions import region_queries, region_vectors
from mmsearch.index.regions import COUNT, GRID, PATCHES, Box, RegionQueries, coordinates

FILE, TAGS = Path(__file__).with_name("things.safetensors"), Path(__file__).with_name("tags.txt")
WHOLE_WEIGHT_WORDS, LEAST_WEIGHT, FALL = 2, 0.05, 1.7  # the weight falls as this power of the words
KERNEL_SHARPNESS = 4.0
HIGH_TERM = 0.1  # at full weight, on a photo that the words describe well


@dataclass(frozen=True)
class Constants:
    phrase_bias: float  # keeps a phrase's best score comparable with a sentence's
    photo_hubness: float  # of a typical photo
    usual_region: float  # the best region's score in a photo that shows the thing
    sentence_term: float  # the region term of a photo at a sentence's cutoff, at full weight
    stand_in_slope: float  # for a sentence, at full weight
    slope: float  # of a thing's log-odds in its score
    without_regions: float  # the share of that for a stand-in


class Things:
    def __init__(self, arrays: Mapping[str, np.ndarray], id: str = "") -> None:
        described = json.loads(arrays["described"].tobytes())
        self.id, self.arrays, self.constants = id, arrays, Constants(**described["constants"])
        self.centre, self.words = arrays["centre"], described["words"]
        self._rows = {word: row for row, word in enumerate(self.words)}
        self._anchors = torch.from_numpy(unit(unit(arrays["vectors"]) - self.centre))
        self._correction = arrays["correction"].astype(np.float32)

    def encode(self, texts: Sequence[str], others: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """The text tower's vectors. Only the texts that are not shipped go to `others`."""
        rows = np.array([self._rows.get(text, -1) for text in texts], int)
        vectors = unit(self.arrays["vectors"][rows])
        if unknown := [text for text in texts if text not in self._rows]:
            vectors[rows < 0] = others(unknown)
        return vectors

    def cutoffs(self, vector: np.ndarray) -> np.ndarray:
        """For a phrase, without the biases: its cutoff, the visual score that goes with that, and
        the slope of its stand-ins.

        A linear regression, plus what it missed for the fitted words that are near to this one.
        """
        linear = np.append(vector, np.float32(1)) @ self.arrays["linear"]
        return (
            linear
            + kernel(self._anchors @ torch.from_numpy(vector)).numpy() @ self.arrays["residuals"]
        )

    def queries(self, vectors: np.ndarray, words: np.ndarray) -> RegionQueries:
        """From reconstructions of so many words each. The stand-ins are not yet placed."""
        weight = np.clip((WHOLE_WEIGHT_WORDS / words) ** FALL, LEAST_WEIGHT, 1).astype(np.float32)
        # A phrase's vector has lost what all texts share, and a sentence's loses it here.
        centred = unit(vectors - (words > WHOLE_WEIGHT_WORDS)[:, None] * self.centre)
        plain = region_queries(centred)
        corrected = plain + np.einsum("wc,qc->qw", self._correction[:, :-1], plain)
        return RegionQueries(
            weight[:, None] * (corrected + self._correction[:, -1]),
            weight,
            head_start(weight) - weight * self.constants.usual_region,
            weight * self.constants.stand_in_slope,
            head_start(weight),
        )


def head_start(weight: np.ndarray) -> np.ndarray:
    """What a sentence gets in place of weight, or "a dog" would beat a dog photo's own caption."""
    return (1 - weight) * HIGH_TERM


def region_in(row: np.ndarray, box: Box) -> np.ndarray:
    """The unit vector of what fills a box. A region that lies mostly outside counts for little."""
    left, top, right, bottom = (round(GRID * edge) for edge in box)
    patches = row[PATCHES].reshape(GRID, GRID) % COUNT
    inside, whole = (
        np.bincount(each.ravel(), minlength=COUNT)
        for each in (patches[top:bottom, left:right], patches)
    )
    return unit(region_vectors(inside**2 / np.maximum(whole, 1) @ coordinates(row[None])[0]))


def kernel(cosines: Tensor) -> Tensor:
    return (KERNEL_SHARPNESS * (cosines - 1)).exp()


def unit(vectors: np.ndarray) -> np.ndarray:
    floats = vectors.astype(np.float32)
    return floats / np.linalg.norm(floats, axis=-1, keepdims=True).clip(min=1e-12)


@cache
def shipped_things() -> Things:
    stored = FILE.read_bytes()
    return Things(safetensors.numpy.load(stored), hashlib.sha256(stored).hexdigest())


def tags() -> list[str]:
    """Things that a person would tag photos with. None is a synonym of another, or sensitive."""
    return [tag for line in TAGS.read_text().splitlines() for tag in line.split(", ")]
