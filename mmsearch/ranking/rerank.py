"""From a shortlist to the final order. Search and evaluation both rank through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from mmsearch.arguments import Depth, Effort, check_choice, check_effort
from mmsearch.models.scorer import Direction, Scorer
from mmsearch.photos.decode import ImageSource
from mmsearch.ranking.deep import DeepStage
from mmsearch.ranking.ranking import Ranking, missing
from mmsearch.ranking.stage import Candidates, Stage
from mmsearch.ranking.text import TextStage

# Each takes candidates' ids. An image is None where there is no file to look at.
VectorsOf = Callable[[np.ndarray], np.ndarray]
ImagesOf = Callable[[np.ndarray], Sequence[ImageSource | None]]
SentencesOf = Callable[[np.ndarray], Sequence[str]]
PairsOf = Callable[[np.ndarray, np.ndarray], Candidates]  # takes each pair's query and id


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
        self.stages()  # a missing captioner is an error whether or not a query needs it

    def stages(self) -> list[Stage]:
        """In the order in which they run."""
        stages: list[Stage] = []
        if self.effort != "fast" and self.scorer.has_text_score:
            stages.append(TextStage(self.scorer, self._most(), self.direction))
        if self.effort == "deep":
            stages.append(DeepStage(self.scorer.captioner(), self._most(), self.cache))
        return stages

    def depth(self, candidates: int) -> int:
        """How many of so many candidates are reranked. A shortlist must be at least this long."""
        most = 0 if self.effort == "fast" else self._most()
        return candidates if most is None else min(candidates, most)

    def _most(self) -> int | None:
        if self.rerank == "all":
            return None
        return self.scorer.rerank_depth if self.rerank is None else self.rerank


def rerank_photos(
    plan: Plan,
    sentences: Sequence[str],
    shortlists: Sequence[Ranking],
    vectors_of: VectorsOf,
    images_of: ImagesOf,
) -> list[Ranking]:
    """Rerank each sentence's shortlist of photos."""

    def pairs_of(queries: np.ndarray, ids: np.ndarray) -> Candidates:
        photos, index = np.unique(ids, return_inverse=True)
        return Candidates(
            lambda: vectors_of(photos), lambda: images_of(photos), sentences, index, queries
        )

    return _rerank(plan, shortlists, pairs_of)


def rerank_sentences(
    plan: Plan,
    vectors: np.ndarray,
    images: Sequence[ImageSource | None],
    shortlists: Sequence[Ranking],
    sentences_of: SentencesOf,
) -> list[Ranking]:
    """Rerank each photo's shortlist of sentences."""

    def pairs_of(queries: np.ndarray, ids: np.ndarray) -> Candidates:
        sentences, index = np.unique(ids, return_inverse=True)
        return Candidates(lambda: vectors, lambda: images, sentences_of(sentences), queries, index)

    return _rerank(plan, shortlists, pairs_of)


def _rerank(plan: Plan, shortlists: Sequence[Ranking], pairs_of: PairsOf) -> list[Ranking]:
    rankings = list(shortlists)
    for stage in plan.stages():
        rankings = _run(stage, rankings, pairs_of)
    return rankings


def _run(stage: Stage, rankings: list[Ranking], pairs_of: PairsOf) -> list[Ranking]:
    """Add the stage's term to each ranking's first candidates, in one batch, and sort those."""
    depths = [stage.depth(ranking) for ranking in rankings]
    if not any(depths):
        return rankings
    ids = np.concatenate([each.ids[:depth] for each, depth in zip(rankings, depths, strict=True)])
    scores = stage.score(pairs_of(np.repeat(np.arange(len(rankings)), depths), ids))
    reranked = []
    for ranking, depth, end in zip(rankings, depths, np.cumsum(depths), strict=True):
        term, text_score = missing(len(ranking.ids)), ranking.text_score.copy()
        term[:depth], computed = (each[end - depth : end] for each in scores)
        np.copyto(text_score[:depth], computed, where=~np.isnan(computed))
        terms = {**ranking.terms, stage.term: term}
        reranked.append(Ranking(ranking.ids, terms, text_score).sorted(depth))
    return reranked
