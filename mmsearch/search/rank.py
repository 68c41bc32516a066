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
from mmsearch.query.combine import Evidence
from mmsearch.query.library import Library
from mmsearch.query.parse import parse
from mmsearch.query.tree import And, Named, Node, Not, Or, Shows, leaves
from mmsearch.query.wording import without_filler
from mmsearch.ranking.ranking import Ranking, concatenate
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.ranking.subjects import subjects_of
from mmsearch.search.options import Options
from mmsearch.search.pixels import NO_SCORE, Pixels, Probe
from mmsearch.search.scoring import NOBODY, Query
from mmsearch.search.steering import Examples

ANY_PHOTO = "a photo"
GROWTH = 5  # of a list that is too short to settle the best photos


def read(pixels: Pixels, texts: Sequence[str], options: Options, examples: Examples) -> list[Query]:
    """An empty text stands for a search by example alone. The model gets one batch."""
    library = Library(pixels.view, pixels.allowed, pixels.showing)

    def tree_of(text: str) -> Node:
        return Shows(text) if options.pixels_only else parse(text, library, date.today())

    unwanted = [Not(tree_of(text)) for text in options.without]
    looked_up = []
    for text in texts:
        tree, titled = tree_of(text) if text else None, joined([])
        if not options.pixels_only:
            titled = distinct(joined(map(library.titled, {text, without_filler(text)})))
        if unwanted and len(titled):  # a whole name is first only if it has nothing unwanted
            tree, titled = Or.of([Named(without_filler(text)), tree]), joined([])
        tree = And.of([tree, *unwanted])
        evidence = Evidence.of(
            tree, replace(library, allowed=joined([])) if options.pixels_only else library, titled
        )
        wanted = [leaf for leaf, is_wanted in leaves(tree) if is_wanted]
        is_seen = any(isinstance(leaf, Shows) for leaf in wanted)
        names = " ".join(leaf.text for leaf in wanted)
        looked_up.append((evidence, None if is_seen or not text else names or ANY_PHOTO))
    pixels.encode(
        text
        for evidence, backdrop in looked_up
        for text in (backdrop, *(leaf.text for leaf in evidence.matches))
        if text
    )
    steer = examples.beside_words if texts[0] else examples.alone
    example = None if texts[0] else Probe(examples.plain, examples.regions, is_thing=True)
    return [
        Query(
            pixels,
            library,
            evidence,
            pixels.probe(text) if text else example,
            steer if steer.any() else None,
        )
        for evidence, text in looked_up
    ]


def rank(
    plan: Plan, queries: list[Query], allowed: np.ndarray | None, n: int, least: float | None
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
    pixels = queries[0].pixels
    asking = [n for n, each in enumerate(queries) if len(each.leads) == 1 and not each.backdrop]
    texts, shortlists = [queries[n].leads[0].text for n in asking], [rankings[n] for n in asking]
    subjects = partial(subjects_of, pixels.view)
    done = rerank_photos(plan, texts, shortlists, pixels.searcher.vectors, subjects)
    return [*(dict(enumerate(rankings)) | dict(zip(asking, done, strict=True))).values()]


class Candidates(NamedTuple):
    """The photos of one group that are nearest to any lead, down to some depth."""

    ranking: Ranking
    keys: np.ndarray  # their scores, or less where an approximate index found one late
    bound: float  # no other photo of the group can score more
    depth: int


def shortlist(
    query: Query, allowed: np.ndarray | None, length: int, least: float | None
) -> Ranking:
    """Fagin's threshold algorithm (2001): lists grow until no photo beyond them could be taken.

    A shorter shortlist is the start of a longer one.
    """
    if (
        least is not None and query.steer is not None
    ):  # the examples' order says nothing of confidence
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


def _groups(query: Query, allowed: np.ndarray | None) -> list[np.ndarray]:
    """The photos that the catalogue says something about, apart by what it says."""
    sets = query.evidence.sets()
    numbers = distinct(joined(sets))
    groups = [numbers if allowed is None else numbers[among(numbers, allowed)]]
    for each in sets:
        halves = ((group, among(group, each)) for group in groups)
        groups = [part for group, has in halves for part in (group[has], group[~has]) if len(part)]
    return [group for group in groups if len(group)]


def _candidates(
    query: Query, group: np.ndarray | None, number: int, depth: int, least: float | None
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
        ways = (query.chances(beyond, np.full(count, has)) for has in (False, True))
        is_whole = is_whole or all(query.confidence(numbers, way)[-1] < least for way in ways)
    return Candidates(ranking, keys, -np.inf if is_whole else bounds[-1], depth)
