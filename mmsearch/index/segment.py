"""Search within one set of vectors that never changes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from mmsearch.index.first_pass import FirstPass, Selection
from mmsearch.index.nearest import Nearest, best, merge
from mmsearch.index.rows import BATCH, Rows

NARROW = 4096  # a filter that leaves no more rows than this is scored exactly
ROUNDING = 1e-4  # the most, relative to the scores, by which two orders of summing differ


@dataclass(frozen=True)
class Tier:
    """The effort that fills a ranking down to place `hits`. It never depends on k."""

    hits: int
    candidates: int
    breadth: int


@dataclass(frozen=True)
class Segment:
    rows: Rows
    replaces: np.ndarray  # ids that no longer count in older segments
    first_pass: FirstPass | None = None

    def search(
        self, queries: np.ndarray, k: int, tier: Tier, selection: Selection
    ) -> list[Nearest]:
        """The best `k` of the selected rows for each extended query, with exact scores."""
        if self.first_pass is None or selection.count <= max(NARROW, tier.candidates):
            return self._scan(queries, k, selection)
        proposed = self.first_pass.candidates(queries, tier.candidates, tier.breadth, selection)
        return [
            self._score(query, rows, self.rows.vectors[rows], k)
            if len(rows) >= tier.hits
            else self._scan(query[None], k, selection)[0]
            for query, rows in zip(queries, proposed, strict=True)
        ]

    def _scan(self, queries: np.ndarray, k: int, selection: Selection) -> list[Nearest]:
        found: list[list[Nearest]] = [[] for _ in queries]
        for rows, vectors in self._blocks(selection):
            rough = (torch.from_numpy(queries[:, :-1]) @ torch.from_numpy(vectors).T).numpy()
            rough += queries[:, -1:] * self.rows.biases[rows]
            places = np.flatnonzero(selection.mask[rows])
            for query, scores, parts in zip(queries, rough[:, places], found, strict=True):
                near = places[_near_the_top(scores, k)]
                parts.append(self._score(query, rows[near], vectors[near], k))
        return [merge(parts, k) for parts in found]

    def _blocks(self, selection: Selection) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows and their vectors. Unless few are selected, reading all of them is quicker."""
        if 4 * selection.count < len(self.rows):
            selected = np.flatnonzero(selection.mask)
            for start in range(0, len(selected), BATCH):
                rows = selected[start : start + BATCH]
                yield rows, self.rows.vectors[rows]
        elif isinstance(self.rows.vectors, np.ndarray):
            yield np.arange(len(self.rows)), self.rows.vectors
        else:
            for batch in self.rows.batches():
                yield np.arange(batch.start, batch.stop), self.rows.vectors[batch]

    def _score(self, query: np.ndarray, rows: np.ndarray, vectors: np.ndarray, k: int) -> Nearest:
        # Unlike a matrix product, einsum sums every row in the same order. So a score does not
        # depend on the other candidates even in its last bit, and equal vectors tie.
        scores = np.einsum("rd,d->r", vectors, query[:-1]) + query[-1] * self.rows.biases[rows]
        return best(self.rows.ids[rows], scores, k)


def _near_the_top(scores: np.ndarray, k: int) -> np.ndarray:
    if len(scores) <= k:
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -k)[-k] - ROUNDING * np.abs(scores).max())
