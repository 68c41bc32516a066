"""Nearest vectors of a catalogue that keeps changing."""

import threading
from pathlib import Path

import numpy as np

from mmsearch.index.nearest import Nearest, best
from mmsearch.index.source import Scoring, Stamp, VectorSource

HEAD = 100


class Searcher:
    """Searches one kind of vector, photos or sentences. Safe to share between threads.

    Making one touches nothing. `folder` is the searcher's own, and it may be deleted at any time.
    """

    def __init__(
        self,
        source: VectorSource,
        scoring: Scoring,
        folder: Path,
        *,
        device: str = "cpu",
        factory: str | None = None,
    ) -> None:
        self._source, self._scoring = source, scoring
        self._lock = threading.Lock()
        self._stamp: Stamp | None = None

    def search(
        self, queries: np.ndarray, k: int, *, biased: bool = True, allowed: np.ndarray | None = None
    ) -> list[Nearest]:
        """For each of [queries, dimension], the best `k` of the `allowed` ids, or all of them.

        The answer for a smaller `k` is a prefix of this one. Scores descend over the first `HEAD`.
        Later, what an approximate index missed may follow a lower score: keep that order.
        """
        ids, vectors, biases = self._current()
        rows = slice(None) if allowed is None else np.isin(ids, allowed)
        scores = queries.astype(np.float32) @ vectors[rows].T + (biases[rows] if biased else 0)
        return [best(ids[rows], each, k) for each in scores]

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """[ids, dimension], with no query to the catalogue. Zeros for one that has just gone."""
        known, vectors, _ = self._current()
        found = np.zeros((len(ids), self._scoring.dimension), np.float32)
        present = np.isin(ids, known)
        found[present] = vectors[np.searchsorted(known, ids[present])]
        return found

    def count(self) -> int:
        """How many vectors a search would see now."""
        return len(self._current()[0])

    def update(self) -> None:
        """After a write: fold the changes into snapshots if there are many. Cheap otherwise."""

    def close(self) -> None:
        """Let go of files and memory. The next search opens them again."""
        self._stamp = None

    def _current(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with self._lock:
            if (stamp := self._source.stamp()) != self._stamp:
                wanted = self._source.ids()
                parts = [(wanted[:0], np.zeros((0, self._scoring.dimension), np.float32))]
                for start in range(0, len(wanted), 10_000):
                    parts.append(self._source.vectors(wanted[start : start + 10_000]))
                ids, vectors = (np.concatenate(each) for each in zip(*parts, strict=True))
                ids, vectors = np.sort(ids), vectors[np.argsort(ids)]
                biases = self._scoring.bias(vectors) if len(ids) else np.zeros(0, np.float32)
                self._stamp, self._rows = stamp, (ids, vectors, biases)
            return self._rows
