"""A search in one line: read the query, look it up, shortlist and rerank."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np

from mmsearch.catalog.database import joined
from mmsearch.filters.sets import among
from mmsearch.index.part_ids import distinct, photo_of
from mmsearch.index.searcher import FIRST_TIER
from mmsearch.query.library import Library
from mmsearch.query.parse import parse
from mmsearch.query.tree import And, Node, Not, Shows
from mmsearch.ranking.ranking import Ranking, concatenate
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.ranking.subjects import subjects_of
from mmsearch.search.options import Options
from mmsearch.search.pixels import NO_SCORE, Pixels, Probe
from mmsearch.search.scoring import NO_WORDS, NOBODY, Query
from mmsearch.search.steering import Examples

GROWTH = 5  # of a list that is too short to settle the best photos
Allowed = np.ndarray | None  # photos' numbers in order, or None for all


def read(pixels: Pixels, texts: Sequence[str], options: Options, examples: Examples) -> list[Query]:
    """An empty text stands for a search by example alone."""
    named = joined([]) if options.pixels_only else pixels.allowed
    library = Library(pixels.view, named, pixels.showing)

    def tree_of(text: str) -> Node:
        return Shows(text) if options.pixels_only else parse(text, library, date.today())

    unwanted = [Not(tree_of(text)) for text in options.without]
    trees = [And.of([tree_of(text) if text else None, *unwanted]) or NO_WORDS for text in texts]
    pixels.probes([leaf.text for tree in trees for leaf, _ in tree.leaves() if type(leaf) is Shows])
    steer = examples.beside_words if texts[0] else examples.alone
    example = None if texts[0] else Probe(examples.plain, examples.regions)
    return [Query(pixels, library, tree, example, steer if steer.any() else None) for tree in trees]


def rank(
    plan: Plan, queries: list[Query], allowed: Allowed, n: int, least: float | None
) -> list[Ranking]:
    """Each query's best `n` of these photos, of those whose confidence is at `least` that."""
    pixels = queries[0].pixels
    pool = pixels.searcher.count() if allowed is None else len(allowed)
    # Never under FIRST_TIER, so that the reranked photos are the same for every page.
    length = max(FIRST_TIER, plan.depth(pool), min(n, pool))
    if allowed is pixels.allowed:
        pixels.fetch((p for each in queries for p in each.steered.values()), _start(length, least))
    return reranked(plan, queries, [shortlist(each, allowed, length, least) for each in queries])


def reranked(plan: Plan, queries: list[Query], rankings: list[Ranking]) -> list[Ranking]:
    """The costly terms judge one description, so a query with none or several is left as it is."""
    pixels, asking = queries[0].pixels, [n for n, q in enumerate(queries) if len(q.wanted) == 1]
    texts, shortlists = [queries[n].wanted[0] for n in asking], [rankings[n] for n in asking]
    subjects = partial(subjects_of, pixels.view)
    done = iter(rerank_photos(plan, texts, shortlists, pixels.searcher.vectors, subjects))
    return [next(done) if n in asking else each for n, each in enumerate(rankings)]


class Candidates(NamedTuple):
    """The photos of one group that are nearest to any lead, down to some depth."""

    ranking: Ranking
    keys: np.ndarray  # their scores, or less where an approximate index found one late
    bound: float  # no other photo of the group can score more
    depth: int


def shortlist(query: Query, allowed: Allowed, length: int, least: float | None) -> Ranking:
    """Fagin's threshold algorithm (2001): lists grow until no photo beyond them could be taken.

    A shorter shortlist is the start of a longer one.
    """
    if least is not None and query.steer is not None:  # examples have no say in confidence
        sure = shortlist(replace(query, steer=None), allowed, query.pixels.searcher.count(), least)
        allowed, least = distinct(photo_of(sure.ids)), None
    groups = [(allowed, NOBODY), *((each, int(each[0])) for each in _groups(query, allowed))]
    lists = [_candidates(query, *group, _start(length, least), least) for group in groups]
    while True:
        ranking = concatenate([each.ranking for each in lists])
        keys = np.concatenate([each.keys for each in lists])
        order = np.argsort(-keys, kind="stable")
        firsts = np.sort(np.unique(photo_of(ranking.ids[order]), return_index=True)[1])
        best = order[firsts[:length]]
        cut = keys[best[-1]] if len(best) == length else -np.inf
        if all(each.bound <= cut for each in lists):
            return ranking.take(best).sorted(FIRST_TIER)
        lists = [
            _candidates(query, *group, each.depth * GROWTH, least) if each.bound > cut else each
            for group, each in zip(groups, lists, strict=True)
        ]


def _start(length: int, least: float | None) -> int:
    return length if least is None else min(length, FIRST_TIER * GROWTH)


def _groups(query: Query, allowed: Allowed) -> list[np.ndarray]:
    """The photos that the catalogue says something about, apart by what it says."""
    sets = query.evidence.sets
    numbers = distinct(joined(sets))
    groups = [numbers if allowed is None else numbers[among(numbers, allowed)]]
    for each in sets:
        halves = ((group, among(group, each)) for group in groups)
        groups = [part for group, has in halves for part in (group[has], group[~has]) if len(part)]
    return [group for group in groups if len(group)]


def _candidates(
    query: Query, group: Allowed, number: int, depth: int, least: float | None
) -> Candidates:
    """`number` is that of a photo of which the catalogue says what it says of the group."""
    lists = [query.pixels.nearest(probe, depth, group).ids for probe in query.steered.values()]
    count = min(map(len, lists))
    scored = query.scored(np.column_stack([each[:count] for each in lists]).ravel())
    # At each depth, the best that a photo further down could be. It shows nothing unwanted.
    beyond = dict.fromkeys(scored.sums, np.full(count, NO_SCORE))
    for n, probe in enumerate(query.steered.values()):
        beyond[probe] = np.minimum.accumulate(scored.sums[probe][n :: len(lists)])
    numbers = np.full(count, number)
    bounds = query.score(numbers, beyond)
    keys, ranking = np.minimum(scored.score, bounds.repeat(len(lists))), scored.ranking
    is_whole = count < depth
    if least is not None:
        kept = np.flatnonzero(scored.confidence >= least)
        keys, ranking = keys[kept], ranking.take(kept)
        likeliest = (query.confidence(numbers, beyond, has)[0] for has in (False, True))
        is_whole = is_whole or all(each[-1] < least for each in likeliest)
    return Candidates(ranking, keys, -np.inf if is_whole else bounds[-1], depth)
