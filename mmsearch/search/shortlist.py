"""A query's best candidates from the index, with the terms that cost little."""

import numpy as np

from mmsearch.index.nearest import Nearest
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.models.terms import STEERING, VISUAL, WORDS, Terms
from mmsearch.ranking.ranking import Ranking, unranked
from mmsearch.ranking.rerank import Plan, VectorsOf
from mmsearch.search.query import Query


def shortlist_length(plan: Plan, wanted: int, pool: int) -> int:
    """Never under FIRST_TIER, so that the reranked prefix is the same for every page."""
    return max(FIRST_TIER, plan.depth(pool), min(wanted, pool))


def shortlists(
    searcher: Searcher, queries: list[Query], length: int, allowed: np.ndarray | None
) -> list[Ranking]:
    vectors = np.stack([query.vector for query in queries])
    biased = queries[0].sentence is not None
    found = searcher.search(vectors, length, biased=biased, allowed=allowed)
    rankings = []
    for query, nearest in zip(queries, found, strict=True):
        if groups := query.matches.within(allowed).groups:
            lists = [(nearest, 0.0)]
            for members, bonus in groups:
                asked = searcher.search(query.vector[None], length, allowed=members)
                lists.append((asked[0], bonus))
            nearest = _merged(lists, length)
        rankings.append(as_ranking(nearest.ids, cheap_terms(query, nearest, searcher.vectors)))
    return rankings


def cheap_terms(query: Query, nearest: Nearest, vectors_of: VectorsOf) -> Terms:
    terms = {VISUAL: nearest.scores + np.float32(query.bias)}
    if query.steer is not None:
        terms[STEERING] = vectors_of(nearest.ids) @ query.steer
        terms[VISUAL] -= terms[STEERING]
    if query.matches.groups:
        terms[WORDS] = query.matches.bonus(nearest.ids)
    return terms


def as_ranking(ids: np.ndarray, terms: Terms) -> Ranking:
    """Past its first tier it keeps the index's order, since only that is the same for any k."""
    return unranked(ids, terms).sorted(FIRST_TIER)


def _merged(lists: list[tuple[Nearest, float]], length: int) -> Nearest:
    """Interleave lists by score and bonus, keeping the order of each and the first of any two."""
    ids = np.concatenate([nearest.ids for nearest, _ in lists])
    scores = np.concatenate([nearest.scores for nearest, _ in lists])
    falling = [np.minimum.accumulate(nearest.scores) + bonus for nearest, bonus in lists]
    order = np.argsort(-np.concatenate(falling), kind="stable")
    order = order[np.sort(np.unique(ids[order], return_index=True)[1])][:length]
    return Nearest(ids[order], scores[order])
