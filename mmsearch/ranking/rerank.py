"""From a shortlist on I to the final order. Search and evaluation both rank through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmsearch.arguments import Depth, Effort, check_choice, check_count
from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.photos.decode import ImageSource

# Each takes candidates' ids. An image is None where there is no file to look at.
VectorsOf = Callable[[np.ndarray], np.ndarray]
ImagesOf = Callable[[np.ndarray], Sequence[ImageSource | None]]
SentencesOf = Callable[[np.ndarray], Sequence[str]]
PairScores = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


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

    def __post_init__(self) -> None:
        check_choice("effort", self.effort, ("fast", "standard", "deep"))
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        if self.rerank is not None and self.rerank != "all":
            check_count("rerank (unless it is 'all')", self.rerank, least=0)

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

    def score(queries: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        photos, photo_index = np.unique(ids, return_inverse=True)
        return _text_terms(plan, Pairs(vectors_of(photos), sentences, photo_index, queries))

    return _reorder(shortlists, [plan.depth(len(each.ids)) for each in shortlists], score)


def rerank_sentences(
    plan: Plan,
    vectors: np.ndarray,
    images: Sequence[ImageSource | None],
    shortlists: Sequence[Ranking],
    sentences_of: SentencesOf,
) -> list[Ranking]:
    """Rerank each photo's shortlist of sentences."""

    def score(queries: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sentences, sentence_index = np.unique(ids, return_inverse=True)
        return _text_terms(plan, Pairs(vectors, sentences_of(sentences), queries, sentence_index))

    return _reorder(shortlists, [plan.depth(len(each.ids)) for each in shortlists], score)


def _text_terms(plan: Plan, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    terms = plan.scorer.likelihoods(pairs, plan.direction)
    return terms.text_score, terms.weight * terms.text_score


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
        text_score[:depth] = text[end - depth : end]
        order = np.arange(len(total))
        order[:depth] = np.lexsort((ranking.ids[:depth], -total[:depth]))
        reordered.append(replace(ranking, score=total, text_score=text_score).take(order))
    return reordered
