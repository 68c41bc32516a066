"""Scored ids, and their one order: by score, ties by id."""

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
