"""Queries and their scored ids, whose one order is by score, with ties by id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmsearch.index.regions import RegionQueries


@dataclass(frozen=True)
class Queries:
    extended: np.ndarray  # each ends in 1 if the photos' biases count, or else in 0
    regions: RegionQueries | None

    def __len__(self) -> int:
        return len(self.extended)

    def take(self, places: Sequence[int] | np.ndarray) -> "Queries":
        chosen = np.asarray(places)
        regions = None if self.regions is None else self.regions.take(chosen)
        return Queries(self.extended[chosen], regions)


def extend_queries(queries: np.ndarray, *, biased: bool) -> np.ndarray:
    return np.column_stack([queries, np.full(len(queries), biased)]).astype(np.float32)


@dataclass(frozen=True)
class Nearest:
    """Exact scores. The two terms are [ids] for one query, or else [queries, ids]."""

    ids: np.ndarray
    visual: np.ndarray
    region: np.ndarray  # the best region's term or the stand-in; zeros if the query has none
    has_regions: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.visual + self.region

    def take(self, places: np.ndarray | slice) -> "Nearest":
        return Nearest(*(column[..., places] for column in vars(self).values()))

    def of_query(self, n: int) -> "Nearest":
        return replace(self, visual=self.visual[n], region=self.region[n])


NOTHING = Nearest(*(np.zeros(0, dtype) for dtype in (np.int64, np.float32, np.float32, bool)))


def joined(parts: Sequence[Nearest]) -> Nearest:
    columns = zip(*(vars(part).values() for part in parts or [NOTHING]), strict=True)
    return Nearest(*(np.concatenate(column, axis=-1) for column in columns))


def best(found: Nearest, k: int) -> Nearest:
    found = found.take(largest(found.scores, k))
    return found.take(np.lexsort((found.ids, -found.scores))[:k])


def largest(values: np.ndarray, count: int, margin: float = 0.0) -> np.ndarray:
    """The places of the `count` largest, and of all within `margin` of those, in order of place."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.flatnonzero(values >= np.partition(values, -count)[-count] - margin)
