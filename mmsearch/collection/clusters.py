"""Join vectors that are near each other, exactly, in memory that stays small.

Every pair is compared, but first in a projection to the main directions of the data. That can only
shorten a distance, so it loses no pair, and it leaves very few to compare in full.
"""

from collections.abc import Callable

import numpy as np

from mmsearch.runtime.progress import progress_bar

DIRECTIONS, SAMPLE = 126, 2048
ROWS, COLUMNS = 16_384, 1024  # of one piece of the table of pairs
FIRST_ROWS = 16
ROUNDING = 1e-5  # an exact copy's cosine can fall this far short of 1
PRODUCTS_FOR_A_PAIR = 64  # a matrix product does this many in the time of one picked pair
FURTHEST_STRAY = 0.8

Vectors = Callable[[np.ndarray], np.ndarray]
PairTest = Callable[[np.ndarray, np.ndarray], np.ndarray]


def cluster(
    count: int, vectors_at: Vectors, similarity: float, may_stray: PairTest | None = None
) -> np.ndarray:
    """For each of `count` unit vectors, the first one to which a chain of near ones leads.

    A pair that `may_stray` needs only a cosine of FURTHEST_STRAY. Each of the two must then be
    the other's nearest, or chains of mere look-alikes would link a whole library.
    """
    labels, least = np.arange(count), similarity - ROUNDING
    partners, nearness = np.arange(count), np.zeros(count, np.float32)
    floor = least if may_stray is None else min(least, FURTHEST_STRAY)
    points = _project(count, vectors_at)
    # One product of [p, -|p|²/2, 1] and [q, 1, -|q|²/2] gives -|p - q|²/2, at least cosine - 1.
    swapped = [*range(points.shape[1] - 2), -1, -2]
    with progress_bar("Comparing", total=count * count // 2, unit="pair") as bar:
        for top in range(0, count, ROWS):
            own = vectors_at(np.arange(top, min(top + ROWS, count)))
            for left in range(top, count, COLUMNS):
                columns = np.arange(left, min(left + COLUMNS, count))
                rows = np.arange(top, min(top + ROWS, columns[-1] + 1))
                bar.update(len(rows) * len(columns))
                across = points[columns][:, swapped].T
                # In a crowd, the first few rows join all the columns, which spares the others.
                for part in np.split(rows, [FIRST_ROWS]):
                    a, b, most = _close_and_apart(labels, points, part, columns, across, floor)
                    strays = may_stray(a, b) if may_stray else np.zeros(len(a), bool)
                    a, b, strays = (each[strays | (most >= least)] for each in (a, b, strays))
                    if len(a):
                        cosines = _cosines(own, a - top, vectors_at, b)
                        labels = _join(labels, a[cosines >= least], b[cosines >= least])
                        kept = strays & (cosines >= floor) & (cosines < least)
                        for one, other in ((a[kept], b[kept]), (b[kept], a[kept])):
                            np.maximum.at(nearness, one, cosines[kept])
                            is_best = nearness[one] == cosines[kept]
                            partners[one[is_best]] = other[is_best]
    mutual = np.flatnonzero(partners[partners] == np.arange(count))
    return _join(labels, mutual, partners[mutual])


def _close_and_apart(
    labels: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    across: np.ndarray,
    least: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs not yet joined that are close in the projection, and a bound on their cosine."""
    if (labels[columns] == labels[columns[0]]).all():
        rows = rows[labels[rows] != labels[columns[0]]]
    closeness = points[rows] @ across
    a, b = np.divmod(np.flatnonzero(closeness >= least - 1 - ROUNDING), len(columns))
    apart = labels[rows[a]] != labels[columns[b]]
    a, b = a[apart], b[apart]
    return rows[a], columns[b], closeness[a, b] + 1 + ROUNDING


def _project(count: int, vectors_at: Vectors) -> np.ndarray:
    sample = vectors_at(np.arange(0, count, max(1, count // SAMPLE)))
    centre = sample.mean(axis=0)
    if count <= DIRECTIONS:  # too few to repay the search for directions
        directions = np.eye(len(centre), dtype=np.float32)
    else:
        spread = (sample - centre).astype(np.float64)
        directions = np.linalg.eigh(spread.T @ spread)[1][:, -DIRECTIONS:].astype(np.float32)
    points = np.ones((count, directions.shape[1] + 2), np.float32)
    for start in range(0, count, ROWS):
        rows = np.arange(start, min(start + ROWS, count))
        points[rows, :-2] = projected = (vectors_at(rows) - centre) @ directions
        points[rows, -2] = -np.einsum("ij,ij->i", projected, projected) / 2
    return points


def _cosines(own: np.ndarray, a: np.ndarray, vectors_at: Vectors, b: np.ndarray) -> np.ndarray:
    """Of own[a] with the vectors at b."""
    (rows, a), (columns, b) = (_distinct(each) for each in (a, b))
    first, second = own[rows], vectors_at(columns)
    if len(rows) * len(columns) < PRODUCTS_FOR_A_PAIR * len(a):
        return (first @ second.T)[a, b]
    pieces = (slice(start, start + COLUMNS) for start in range(0, len(a), COLUMNS))
    return np.concatenate([np.einsum("ij,ij->i", first[a[p]], second[b[p]]) for p in pieces])


def _distinct(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.unique with its inverse, for values in a narrow range, without sorting."""
    low = places.min()
    present = np.bincount(places - low) > 0
    return low + np.flatnonzero(present), (np.cumsum(present) - 1)[places - low]


def _join(labels: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    while (apart := labels[a] != labels[b]).any():
        a, b = labels[a[apart]], labels[b[apart]]
        np.minimum.at(labels, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(above := labels[labels], labels):
            labels = above
    return labels
