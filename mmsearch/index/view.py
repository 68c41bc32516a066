"""One state of a catalogue as a stack of segments, each of which masks the ones before it."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from mmsearch.index.first_pass import Selection
from mmsearch.index.nearest import NOTHING, Nearest, Queries, best, joined
from mmsearch.index.part_ids import FIRST_FURTHER_PART, photo_of
from mmsearch.index.regions import ROW_BYTES
from mmsearch.index.segment import Segment, Tier

FIRST_TIER = 32
EXACT = Tier(sys.maxsize, candidates=sys.maxsize, breadth=0)
# Each tier appends to the ranking of the one before and never reorders it, so pages are stable.
TIERS = (
    Tier(FIRST_TIER, candidates=128, breadth=1),
    Tier(200, candidates=600, breadth=2),
    Tier(1_000, candidates=2_000, breadth=3),
    Tier(10_000, candidates=20_000, breadth=6),
    EXACT,
)
TIERS_OF_PHRASES = (Tier(FIRST_TIER, 384, 1), Tier(200, 1_200, 2), *TIERS[2:])
TIERS_OF_THINGS = (
    Tier(128, candidates=400, breadth=1, by_regions=True),
    Tier(1_000, candidates=2_000, breadth=3, by_regions=True),
    Tier(10_000, candidates=15_000, breadth=6, by_regions=True),
    EXACT,
)
# The more weight a query gives to regions, the farther they lift a photo that looks less like it.
LEAST_WEIGHTS = (0.14, 0.5)  # of a phrase, which has up to 7 words, and of a thing, up to 3
QUERIES_AT_ONCE = 128
Selected = list[tuple[Segment, Selection]]


class View:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self._alive: Selected = []
        for place, segment in enumerate(segments):
            mask = np.ones(len(segment.rows), bool)
            for newer in segments[place + 1 :]:
                mask[segment.rows.find(newer.replaces)[1]] = False
            self._alive.append((segment, Selection(mask)))
        self.count = sum(alive.count for _, alive in self._alive)
        self._last_filter: tuple[np.ndarray, Selected] | None = None

    def search(self, queries: Queries, k: int, allowed: np.ndarray | None) -> list[Nearest]:
        used = [each for each in self._select(allowed) if each[1].count]
        kinds = np.zeros(len(queries), int)
        if queries.regions is not None and any(each.rows.regions.shape[0] for each, _ in used):
            kinds = np.searchsorted(LEAST_WEIGHTS, queries.regions.weight)
        answers: dict[int, Nearest] = {}
        for kind, tiers in enumerate((TIERS, TIERS_OF_PHRASES, TIERS_OF_THINGS)):
            group = np.flatnonzero(kinds == kind)
            for start in range(0, len(group), QUERIES_AT_ONCE):
                places = group[start : start + QUERIES_AT_ONCE]
                found = _best_parts(used, tiers, queries.take(places), k)
                answers.update(zip(places.tolist(), found, strict=True))
        return [answers[n] for n in range(len(queries))]

    def ids(self, allowed: np.ndarray | None) -> np.ndarray:
        return np.concatenate([each.rows.ids[kept.mask] for each, kept in self._select(allowed)])

    def score(self, queries: Queries, ids: np.ndarray) -> Nearest:
        """[queries, ids], in the order given."""
        visual = np.full((len(queries), len(ids)), -np.inf, np.float32)
        region, has_regions = np.zeros_like(visual), np.zeros(len(ids), bool)
        for segment, places, rows in self._find(ids):
            found = segment.score(queries, rows)
            visual[:, places], region[:, places] = found.visual, found.region
            has_regions[places] = found.has_regions
        return Nearest(ids, visual, region, has_regions)

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        vectors = np.zeros((len(ids), self.segments[0].rows.dimension), np.float32)
        for segment, places, rows in self._find(ids):
            vectors[places] = segment.rows.vectors[rows]
        return vectors

    def regions(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        has, regions = np.zeros(len(ids), bool), np.zeros((len(ids), ROW_BYTES), np.uint8)
        for segment, places, rows in self._find(ids):
            has[places], theirs = segment.rows.regions_of(rows)
            regions[places[has[places]]] = theirs
        return has, regions[has]

    def _find(self, ids: np.ndarray) -> Iterator[tuple[Segment, np.ndarray, np.ndarray]]:
        """Each segment, the places in `ids` of those that are alive in it, and their rows."""
        for segment, alive in self._alive:
            present, rows = segment.rows.find(ids)
            yield segment, np.flatnonzero(present)[alive.mask[rows]], rows[alive.mask[rows]]

    def _select(self, allowed: np.ndarray | None) -> Selected:
        if allowed is None:
            return self._alive
        if (last := self._last_filter) and np.array_equal(last[0], allowed):
            return last[1]
        ordered = np.sort(allowed)  # which makes finding them several times faster
        selected = []
        for segment, alive in self._alive:
            mask = np.zeros(len(segment.rows), bool)
            mask[segment.rows.find(ordered)[1]] = True
            further = slice(np.searchsorted(segment.rows.ids, FIRST_FURTHER_PART), None)
            mask[further] = np.isin(photo_of(segment.rows.ids[further]), ordered)
            selected.append((segment, Selection(mask & alive.mask, by_filter=True)))
        self._last_filter = np.array(allowed), selected
        return selected


def _best_parts(used: Selected, tiers: Sequence[Tier], queries: Queries, k: int) -> list[Nearest]:
    """The best vector of each photo, for the first `k` photos."""
    count = sum(selection.count for _, selection in used)
    if all(segment.rows.ids[-1] < FIRST_FURTHER_PART for segment, _ in used):
        return _rank(used, tiers, queries, min(k, count))
    rankings: dict[int, Nearest] = {}
    for depth in sorted({min(count, tier.hits) for tier in tiers if tier.hits >= min(k, count)}):
        if asking := [n for n in range(len(queries)) if n not in rankings]:
            for n, found in zip(
                asking, _rank(used, tiers, queries.take(asking), depth), strict=True
            ):
                firsts = np.sort(np.unique(photo_of(found.ids), return_index=True)[1])[:k]
                if len(firsts) == k or depth == count:
                    rankings[n] = found.take(firsts)
    return [rankings[n] for n in range(len(queries))]


def _rank(used: Selected, tiers: Sequence[Tier], queries: Queries, k: int) -> list[Nearest]:
    rankings = [NOTHING] * len(queries)
    filled = 0
    for tier in tiers:
        if filled == k:
            break
        depth = min(k, tier.hits)
        found = [segment.search(queries, depth, tier, selection) for segment, selection in used]
        for place, earlier in enumerate(rankings):
            whole = joined([each[place] for each in found])
            fresh = whole.take(~np.isin(whole.ids, earlier.ids)) if filled else whole
            rankings[place] = joined([earlier, best(fresh, depth - filled)])
        filled = depth
    return rankings
