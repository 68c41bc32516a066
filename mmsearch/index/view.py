"""One state of a catalogue as a stack of segments, each of which masks the ones before it."""

import sys
from collections.abc import Sequence

import numpy as np

from mmsearch.index.first_pass import Selection
from mmsearch.index.nearest import Nearest, joined, merge
from mmsearch.index.part_ids import FIRST_FURTHER_PART, photo_of
from mmsearch.index.projection import extend_queries
from mmsearch.index.segment import Segment, Tier

FIRST_TIER = 32
# Each tier appends to the ranking of the one before and never reorders it, so pages are stable.
TIERS = (
    Tier(FIRST_TIER, candidates=128, breadth=1),
    Tier(200, candidates=600, breadth=2),
    Tier(1_000, candidates=2_000, breadth=3),
    Tier(10_000, candidates=20_000, breadth=6),
    Tier(sys.maxsize, candidates=sys.maxsize, breadth=0),  # exact
)
QUERIES_AT_ONCE = 128


class View:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self._alive = []
        for place, segment in enumerate(segments):
            mask = np.ones(len(segment.rows), bool)
            for newer in segments[place + 1 :]:
                mask[segment.rows.find(newer.replaces)[1]] = False
            self._alive.append(Selection(mask))
        self.count = sum(alive.count for alive in self._alive)
        self._last_filter: tuple[np.ndarray, list[Selection]] | None = None

    def search(
        self, queries: np.ndarray, k: int, *, biased: bool, allowed: np.ndarray | None
    ) -> list[Nearest]:
        selections = self._alive if allowed is None else self._select(allowed)
        used = [each for each in zip(self.segments, selections, strict=True) if each[1].count]
        count = sum(selection.count for selection in selections)
        extended = extend_queries(queries, biased=biased)
        return [
            ranking
            for start in range(0, len(queries), QUERIES_AT_ONCE)
            for ranking in _best_parts(used, extended[start : start + QUERIES_AT_ONCE], k, count)
        ]

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """From the newest segment that has each, even if it has since gone; zeros if none has."""
        vectors = np.zeros((len(ids), self.segments[0].rows.dimension), np.float32)
        for segment in self.segments:
            present, rows = segment.rows.find(ids)
            vectors[present] = segment.rows.vectors[rows]
        return vectors

    def _select(self, allowed: np.ndarray) -> list[Selection]:
        if (last := self._last_filter) and np.array_equal(last[0], allowed):
            return last[1]
        ordered = np.sort(allowed)  # which makes finding them several times faster
        selections = []
        for segment, alive in zip(self.segments, self._alive, strict=True):
            mask = np.zeros(len(segment.rows), bool)
            mask[segment.rows.find(ordered)[1]] = True
            further = slice(np.searchsorted(segment.rows.ids, FIRST_FURTHER_PART), None)
            mask[further] = np.isin(photo_of(segment.rows.ids[further]), ordered)
            selections.append(Selection(mask & alive.mask, by_filter=True))
        self._last_filter = np.array(allowed), selections
        return selections


def _best_parts(
    segments: list[tuple[Segment, Selection]], queries: np.ndarray, k: int, count: int
) -> list[Nearest]:
    """Of `count` vectors, the best of each photo, for the first `k` photos."""
    if all(segment.rows.ids[-1] < FIRST_FURTHER_PART for segment, _ in segments):
        return _rank(segments, queries, min(k, count))
    rankings: dict[int, Nearest] = {}
    for depth in sorted({min(count, each) for each in (k, *(t.hits for t in TIERS)) if each >= k}):
        if asking := [n for n in range(len(queries)) if n not in rankings]:
            for n, found in zip(asking, _rank(segments, queries[asking], depth), strict=True):
                firsts = np.sort(np.unique(photo_of(found.ids), return_index=True)[1])[:k]
                if len(firsts) == k or depth == count:
                    rankings[n] = Nearest(found.ids[firsts], found.scores[firsts])
    return [rankings[n] for n in range(len(queries))]


def _rank(used: list[tuple[Segment, Selection]], queries: np.ndarray, k: int) -> list[Nearest]:
    rankings = [joined([])] * len(queries)
    filled = 0
    for tier in TIERS:
        if filled == k:
            break
        depth = min(k, tier.hits)
        found = [segment.search(queries, depth, tier, selection) for segment, selection in used]
        for place, earlier in enumerate(rankings):
            tail = merge([each[place] for each in found], depth - filled, without=earlier.ids)
            rankings[place] = joined([earlier, tail])
        filled = depth
    return rankings
