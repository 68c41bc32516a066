"""A photo's regions as they are stored, and what the best of them adds to a score.

The regions of one photo or moment are one row of bytes: each region's coordinates in two bits,
four to a byte from the low bits up; then each region's scale; then the region of each patch.
"""

from collections.abc import Iterator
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
STEPS = 8191  # WIDTH products of so many stay within the integers that a float32 holds
PHOTOS_AT_ONCE = 64  # as float32, they stay in the processor's cache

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
    return unpacked(rows[:, CODES].reshape(len(rows), COUNT, WIDTH // 4), scales(rows))


def unpacked(codes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The coordinates of regions, from their bytes, [..., WIDTH / 4], and their scales."""
    levels = _LEVELS_OF_BYTE.take(codes, axis=0).reshape(*scale.shape, WIDTH)
    levels *= scale[..., None]
    return levels


def boxes_of(rows: np.ndarray, query: np.ndarray) -> list[Box]:
    """Where each photo best matches a query of WIDTH coordinates: left, top, right and bottom.

    A thing often spans several regions, so the box grows over the neighbours that match well too.
    """
    products = np.concatenate([np.zeros((0, COUNT, 1), np.float32), *_products(rows, query[None])])
    scores = np.take_along_axis(products[..., 0], rows[:, PATCHES] % COUNT, axis=1).T
    top = scores.max(axis=0)
    lead = np.maximum(scores - top + IN_THE_BOX * (top - np.median(scores, axis=0)), 0)
    inside = np.arange(GRID**2)[:, None] == (_around(lead) * (scores == top)).argmax(axis=0)
    while ((grown := inside | _around(inside) & (lead > 0)) != inside).any():
        inside = grown
    across, down = (inside.reshape(GRID, GRID, len(rows)).any(axis) for axis in (0, 1))
    edges = [
        across.argmax(0),
        down.argmax(0),
        GRID - across[::-1].argmax(0),
        GRID - down[::-1].argmax(0),
    ]
    return list(zip(*(np.array(edges) / GRID).round(4).tolist(), strict=True))


def _around(values: np.ndarray) -> np.ndarray:
    """For [patches, photos], the sum of each patch and its eight neighbours."""
    grid = np.pad(values.reshape(GRID, GRID, values.shape[1]), ((1, 1), (1, 1), (0, 0)))
    grid = grid[:-2] + grid[1:-1] + grid[2:]
    return (grid[:, :-2] + grid[:, 1:-1] + grid[:, 2:]).reshape(values.shape)


def _products(rows: np.ndarray, queries: np.ndarray) -> Iterator[np.ndarray]:
    """In batches of [photos, COUNT, queries], which never change a product even in its last bit.

    For that each query is rounded to whole steps, whose sums are exact in any order.
    """
    step = (np.abs(queries).max(axis=1, initial=1e-20) / STEPS).astype(np.float32)
    rounded = np.rint(queries.T / step).astype(np.float32)
    planes = [(3 << 2 * n, rounded[n::4] / 4**n) for n in range(4)]
    lowest, scale = LEVELS[0] * rounded.sum(axis=0), scales(rows)[..., None]
    for start in range(0, len(rows), PHOTOS_AT_ONCE):
        some = slice(start, start + PHOTOS_AT_ONCE)
        codes, sums = rows[some, CODES], lowest
        for mask, plane in planes:
            sums = sums + (codes & mask).astype(np.float32).reshape(-1, WIDTH // 4) @ plane
        yield sums.reshape(len(codes), COUNT, len(step)) * scale[some] * step


@dataclass(frozen=True)
class RegionQueries:
    """The queries' side of the region term. Each array has a row for each query."""

    vectors: np.ndarray  # [queries, WIDTH], times the weight
    weight: np.ndarray  # 1 for a thing, and far less for a long sentence
    offset: np.ndarray
    stand_in_slope: np.ndarray  # never negative
    stand_in_offset: np.ndarray

    def take(self, queries: np.ndarray | slice | list[int]) -> "RegionQueries":
        return RegionQueries(*(getattr(self, each.name)[queries] for each in fields(self)))

    def terms(self, rows: np.ndarray) -> np.ndarray:
        """[photos, queries]: what each photo's best region adds."""
        best = (each.max(axis=1) for each in _products(rows, self.vectors))
        return np.concatenate([np.zeros((0, len(self.vectors)), np.float32), *best]) + self.offset

    def stand_ins(self, visual: np.ndarray) -> np.ndarray:
        """For photos without regions, the term that goes with their visual scores.

        Those are [photos, queries], with the photo's bias and without the sentence's.
        """
        return self.stand_in_slope * visual + self.stand_in_offset
