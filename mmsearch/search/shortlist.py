"""A query's best candidates from the index."""

import sys

import numpy as np

from mmsearch.filters.sets import among, distinct
from mmsearch.index.nearest import Nearest
from mmsearch.index.part_ids import photo_of
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.models.terms import VISUAL, WORDS
from mmsearch.ranking.ranking import Ranking, concatenate, unranked
from mmsearch.ranking.rerank import Plan
from mmsearch.ranking.words import Kind
from mmsearch.search.query import Query
from mmsearch.search.scoring import UNMET, confidence_of, scored

GROWTH = 6  # of the list in which all confident photos are looked for


def shortlist_length(plan: Plan, wanted: int, pool: int) -> int:
    """Never under FIRST_TIER, so that the reranked prefix is the same for every page."""
    return max(FIRST_TIER, plan.depth(pool), min(wanted, pool))


def in_index_order(ranking: Ranking) -> Ranking:
    """Past its first tier it keeps the index's order, since only that is the same for any k."""
    return ranking.sorted(FIRST_TIER)


def shortlists(
    searcher: Searcher, queries: list[Query], length: int, allowed: np.ndarray | None
) -> list[Ranking]:
    found = [query.wanted.best for query in queries]
    biased = not queries[0].is_by_example
    is_known = biased and allowed is None and length == FIRST_TIER
    if asking := [n for n, query in enumerate(queries) if not is_known or query.steer is not None]:
        vectors = np.stack([queries[n].vector for n in asking])
        answers = searcher.search(vectors, length, biased=biased, allowed=allowed)
        for n, nearest in zip(asking, answers, strict=True):
            found[n] = nearest
    return [
        in_index_order(_with_matches(searcher, query, nearest, length, allowed))
        for query, nearest in zip(queries, found, strict=True)
    ]


def confident(
    searcher: Searcher, query: Query, least: float, allowed: np.ndarray | None
) -> np.ndarray:
    """Every allowed photo with at least this confidence, in order of number."""
    assert query.wanted.confidence is not None
    named = [_within(each.numbers, allowed) for each in query.matches if each.confidence >= least]
    for condition in query.reading.conditions:
        if condition.is_binding and least > UNMET:
            meeting = distinct(np.concatenate([condition.sure, condition.likely]))
            allowed = _within(meeting, allowed)
    length = FIRST_TIER if query.reading.asks_pixels else sys.maxsize
    while True:
        [found] = searcher.search(query.wanted.vector[None], length, allowed=allowed)
        visual = found.scores + np.float32(query.wanted.bias)
        if len(found.ids) < length or query.wanted.confidence.of(visual[-1]) < least:
            break
        length *= GROWTH
    chances = confidence_of(query, unranked(found.ids, {VISUAL: visual}), searcher.vectors)
    return distinct(np.concatenate([photo_of(found.ids[chances >= least]), *named]))


def _with_matches(
    searcher: Searcher, query: Query, nearest: Nearest, length: int, allowed: np.ndarray | None
) -> Ranking:
    """Interleave the best photos of each match with the best of all, each list in its own order."""
    if (pages := query.reading.pages) and any(each.kind is Kind.PAGE for each in query.matches):
        # Pages sink, so the best of the rest may lie beyond `nearest`.
        [nearest] = searcher.search(
            query.vector[None], length, allowed=_within(pages.others, allowed)
        )
    lists = [scored(query, nearest, searcher.vectors)]
    if not query.matches:
        return lists[0]
    scores = [lists[0].score - np.nan_to_num(lists[0].terms[WORDS])]
    for match in query.matches:
        if len(numbers := _within(match.numbers, allowed)):
            [found] = searcher.search(query.vector[None], length, allowed=numbers)
            lists.append(scored(query, found, searcher.vectors))
            scores.append(lists[-1].score)
    merged = concatenate(lists)
    falling = np.concatenate([np.minimum.accumulate(each) for each in scores])
    order = np.argsort(-falling, kind="stable")
    firsts = np.sort(np.unique(photo_of(merged.ids[order]), return_index=True)[1])
    return merged.take(order[firsts][:length])


def _within(numbers: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    return numbers if allowed is None else numbers[among(numbers, allowed)]
