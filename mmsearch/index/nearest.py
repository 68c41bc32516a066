"""Scored ids, and their one order: by score, ties by id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Nearest:
    ids: np.ndarray  # int64
    scores: np.ndarray  # float32, exact


def best(ids: np.ndarray, scores: np.ndarray, k: int) -> Nearest:
    if len(ids) > 2 * k:
        kept = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
        ids, scores = ids[kept], scores[kept]
    order = np.lexsort((ids, -scores))[:k]
    return Nearest(ids[order], scores[order])


def joined(parts: Sequence[Nearest]) -> Nearest:
    ids = np.concatenate([np.zeros(0, np.int64), *(part.ids for part in parts)])
    scores = np.concatenate([np.zeros(0, np.float32), *(part.scores for part in parts)])
    return Nearest(ids, scores)


def merge(parts: Sequence[Nearest], k: int, *, without: np.ndarray | None = None) -> Nearest:
    """The best `k` of several answers that have no id in common."""
    whole = joined(parts)
    if without is None or not len(without):
        return best(whole.ids, whole.scores, k)
    fresh = ~np.isin(whole.ids, without)
    return best(whole.ids[fresh], whole.scores[fresh], k)
