"""From a shortlist on I to the final order. Search and evaluation both rank through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from mmsearch.arguments import Depth, Effort, check_choice, check_effort
from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.photos.decode import ImageSource
from mmsearch.ranking import deep

# Each takes candidates' ids. An image is None where there is no file to look at.
VectorsOf = Callable[[np.ndarray], np.ndarray]
ImagesOf = Callable[[np.ndarray], Sequence[ImageSource | None]]
SentencesOf = Callable[[np.ndarray], Sequence[str]]
Terms = tuple[np.ndarray, np.ndarray]  # each pair's T, NaN if unknown, and what it adds
PairScores = Callable[[np.ndarray, np.ndarray], Terms]


@dataclass(frozen=True)
class Ranking:
    """One query's candidates, best first. Arrays of [candidates]."""

    ids: np.ndarray
    score: np.ndarray
    visual_score: np.ndarray
    text_score: np.ndarray  # NaN where T was not computed

    def take(self, places: np.ndarray | slice) -> "Ranking":
        return Ranking(
            self.ids[places], self.score[places], self.visual_score[places], self.text_score[places]
        )


def shortlist(ids: np.ndarray, visual_score: np.ndarray, bonus: np.ndarray | float = 0) -> Ranking:
    """Order candidates by I, plus any `bonus` such as a keyword's. Ties break by id."""
    score = (visual_score + bonus).astype(np.float32)
    unscored = np.full(len(ids), np.nan, np.float32)
    return Ranking(ids, score, visual_score, unscored).take(np.lexsort((ids, -score)))


@dataclass(frozen=True)
class Plan:
    """How hard to rank. Making one checks the user's options."""

    scorer: Scorer
    effort: Effort = "standard"
    rerank: Depth = None
    direction: Direction = "both"
    cache: bool = False  # keep the captioner's scores on disk

    def __post_init__(self) -> None:
        check_effort(self.effort, self.rerank)
        check_choice("direction", self.direction, get_args(Direction))
        if self.effort == "deep":
            self.scorer.captioner()  # its absence is an error whether or not a query needs it

    def depth(self, candidates: int) -> int:
        """How many of so many candidates get T. A shortlist must be at least this long."""
        if self.effort == "fast":
            return 0
        if self.rerank == "all":
            return candidates
        return min(candidates, self.scorer.rerank_depth if self.rerank is None else self.rerank)


def rerank_photos(
    plan: Plan,
    sentences: Sequence[str],
    shortlists: Sequence[Ranking],
    vectors_of: VectorsOf,
    images_of: ImagesOf,
) -> list[Ranking]:
    """Rerank each sentence's shortlist of photos."""

    def standard(queries: np.ndarray, ids: np.ndarray) -> Terms:
        photos, photo_index = np.unique(ids, return_inverse=True)
        return _text_terms(plan, Pairs(vectors_of(photos), sentences, photo_index, queries))

    def closely(queries: np.ndarray, ids: np.ndarray) -> Terms:
        photos, photo_index = np.unique(ids, return_inverse=True)
        return _deep_terms(plan, deep.Looks(images_of(photos), sentences, photo_index, queries))

    return _rerank(plan, shortlists, standard, closely)


def rerank_sentences(
    plan: Plan,
    vectors: np.ndarray,
    images: Sequence[ImageSource | None],
    shortlists: Sequence[Ranking],
    sentences_of: SentencesOf,
) -> list[Ranking]:
    """Rerank each photo's shortlist of sentences."""

    def standard(queries: np.ndarray, ids: np.ndarray) -> Terms:
        sentences, index = np.unique(ids, return_inverse=True)
        return _text_terms(plan, Pairs(vectors, sentences_of(sentences), queries, index))

    def closely(queries: np.ndarray, ids: np.ndarray) -> Terms:
        sentences, index = np.unique(ids, return_inverse=True)
        return _deep_terms(plan, deep.Looks(images, sentences_of(sentences), queries, index))

    return _rerank(plan, shortlists, standard, closely)


def _rerank(
    plan: Plan, shortlists: Sequence[Ranking], standard: PairScores, closely: PairScores
) -> list[Ranking]:
    depths = [plan.depth(len(each.ids)) for each in shortlists]
    rankings = _reorder(shortlists, depths, standard)
    if plan.effort != "deep":
        return rankings
    heads = (each.score[:depth] for each, depth in zip(rankings, depths, strict=True))
    return _reorder(rankings, [deep.close_candidates(head) for head in heads], closely)


def _text_terms(plan: Plan, pairs: Pairs) -> Terms:
    terms = plan.scorer.likelihoods(pairs, plan.direction)
    return terms.text_score, terms.weight * terms.text_score


def _deep_terms(plan: Plan, looks: deep.Looks) -> Terms:
    text = deep.text_scores(*deep.token_likelihoods(plan.scorer.captioner(), looks, plan.cache))
    return text, deep.WEIGHT * np.nan_to_num(text)


def _reorder(rankings: Sequence[Ranking], depths: list[int], score: PairScores) -> list[Ranking]:
    """Add a term to each ranking's first `depth` candidates, in one batch, and sort those."""
    if not any(depths):
        return list(rankings)
    ids = np.concatenate([each.ids[:depth] for each, depth in zip(rankings, depths, strict=True)])
    text, gain = score(np.repeat(np.arange(len(rankings)), depths), ids)
    reordered = []
    for ranking, depth, end in zip(rankings, depths, np.cumsum(depths), strict=True):
        total, text_score = ranking.score.copy(), ranking.text_score.copy()
        total[:depth] += gain[end - depth : end]
        computed = text[end - depth : end]
        np.copyto(text_score[:depth], computed, where=~np.isnan(computed))
        order = np.arange(len(total))
        order[:depth] = np.lexsort((ranking.ids[:depth], -total[:depth]))
        reordered.append(replace(ranking, score=total, text_score=text_score).take(order))
    return reordered
