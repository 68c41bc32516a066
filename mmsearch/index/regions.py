"""A photo's regions as they are stored, and what the best of them adds to a score.

The regions of one photo or moment are one row of bytes: each region's coordinates in two bits,
four to a byte from the low bits up; then each region's scale; then the region of each patch.
"""

from dataclasses import dataclass, fields

import numpy as np

COUNT, WIDTH, GRID = 32, 512, 14  # regions a photo, coordinates a region, and patches a side
LEVELS = np.array([-1.5, -0.5, 0.5, 1.5], np.float32)  # in standard deviations
CODES = slice(0, COUNT * WIDTH // 4)
SCALES = slice(CODES.stop, CODES.stop + 2 * COUNT)  # float16
PATCHES = slice(SCALES.stop, SCALES.stop + GRID**2)
ROW_BYTES = PATCHES.stop
ENCODER = "siglip2-base-patch16-224:612923381c76ec5a:squash-bilinear"
IN_THE_BOX = 0.3  # of the way from the best patch's score down to the median's

Box = tuple[float, float, float, float]
_LEVELS_OF_BYTE = LEVELS[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]


def has_regions(encoder_identity: str) -> bool:
    return encoder_identity == ENCODER


def scales(rows: np.ndarray) -> np.ndarray:
    """[photos, COUNT]. One that damage has made huge, or no number, counts as an empty region."""
    stored = np.ascontiguousarray(rows[:, SCALES]).view("<f2").astype(np.float32)
    return np.where(abs(stored) <= 1, stored, 0)


def coordinates(rows: np.ndarray) -> np.ndarray:
    """From uint8 [photos, ROW_BYTES] to float32 [photos, COUNT, WIDTH]."""
    levels = _LEVELS_OF_BYTE.take(rows[:, CODES], axis=0).reshape(len(rows), COUNT, WIDTH)
    levels *= scales(rows)[..., None]
    return levels


def box_of(row: np.ndarray, query: np.ndarray) -> Box:
    """Where a photo best matches a query of WIDTH coordinates: left, top, right and bottom.

    A thing often spans several regions, so the box grows over the neighbours that match well too.
    """
    scores = (coordinates(row[None])[0] @ query)[row[PATCHES] % COUNT].reshape(GRID, GRID)
    lead = np.maximum(scores - scores.max() + IN_THE_BOX * (scores.max() - np.median(scores)), 0)
    inside = np.zeros((GRID, GRID), bool)
    inside.flat[(_around(lead) * (scores == scores.max())).argmax()] = True
    while (grown := inside | (_around(inside * 1) > 0) & (lead > 0)).sum() > inside.sum():
        inside = grown
    down, across = np.nonzero(inside)
    edges = across.min(), down.min(), across.max() + 1, down.max() + 1
    left, top, right, bottom = (round(int(edge) / GRID, 4) for edge in edges)
    return left, top, right, bottom


def _around(grid: np.ndarray) -> np.ndarray:
    """The sum of each patch and its eight neighbours."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(grid, 1), (3, 3)).sum((2, 3))


@dataclass(frozen=True)
class RegionQueries:
    """The queries' side of the region term. Each array has a row for each query."""

    vectors: np.ndarray  # [queries, WIDTH], times the weight
    weight: np.ndarray  # 1 for a thing, and down to a tenth for a long sentence
    offset: np.ndarray
    stand_in_slope: np.ndarray  # never negative
    stand_in_offset: np.ndarray

    def take(self, queries: np.ndarray | slice | list[int]) -> "RegionQueries":
        return RegionQueries(*(getattr(self, each.name)[queries] for each in fields(self)))

    def terms(self, rows: np.ndarray) -> np.ndarray:
        """[photos, queries]: what each photo's best region adds."""
        products = coordinates(rows).reshape(-1, WIDTH) @ self.vectors.T
        return products.reshape(len(rows), COUNT, len(self.vectors)).max(1) + self.offset

    def stand_ins(self, visual: np.ndarray) -> np.ndarray:
        """For photos without regions, the term that goes with their visual scores.

        Those are [photos, queries], with the photo's bias and without the sentence's.
        """
        return self.stand_in_slope * visual + self.stand_in_offset
