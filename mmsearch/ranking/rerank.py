"""From a shortlist to the final order. Search and evaluation both rank through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from mmsearch.arguments import Depth, Effort, check_choice, check_effort, check_text_weight
from mmsearch.models.scorer import Direction, Scorer
from mmsearch.ranking.deep import CaptionerStage, LargeStage
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import Ranking, missing
from mmsearch.ranking.stage import Candidates, Stage, TextStage
from mmsearch.runtime import forks

# Each takes candidates' ids.
VectorsOf = Callable[[np.ndarray], np.ndarray]
SubjectsOf = Callable[[np.ndarray], Sequence[Subject]]
SentencesOf = Callable[[np.ndarray], Sequence[str]]
# It takes each pair's query, id and visual score.
PairsOf = Callable[[np.ndarray, np.ndarray, np.ndarray], Candidates]


@dataclass(frozen=True)
class Plan:
    """How hard to rank. Making one checks the user's options."""

    scorer: Scorer
    effort: Effort = "standard"
    rerank: Depth = None
    direction: Direction = "both"
    cache: bool = False  # keep what the deep effort works out from sentences on disk
    store: LookStore | None = None  # for what it works out from photos
    every_term: bool = False  # for every candidate, even if it is not close
    text_weight: float | None = None  # in place of the model's

    def __post_init__(self) -> None:
        check_effort(self.effort, self.rerank)
        check_choice("direction", self.direction, get_args(Direction))
        check_text_weight(self.text_weight)
        _ = self.stages  # a missing captioner is an error whether or not a query needs it

    @forks.cached_property
    def stages(self) -> list[Stage]:
        """In the order in which they run."""
        stages: list[Stage] = []
        if self.effort != "fast" and self.scorer.has_text_score:
            stages.append(TextStage(self.scorer, self._most(), self.direction, self.text_weight))
        if self.effort == "deep":
            captioner, options = self.scorer.captioner(), (self._most(), self.store, self.cache)
            if large := self.scorer.large_encoder():
                stages.append(LargeStage(large, *options))
            stages.append(CaptionerStage(captioner, *options))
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
    subjects_of: SubjectsOf,
) -> list[Ranking]:
    """Rerank each sentence's shortlist of photos."""

    def pairs_of(queries: np.ndarray, ids: np.ndarray, visual: np.ndarray) -> Candidates:
        photos, index = np.unique(ids, return_inverse=True)
        return Candidates(
            lambda: vectors_of(photos),
            lambda: subjects_of(photos),
            sentences,
            index,
            queries,
            visual,
        )

    return _rerank(plan, shortlists, pairs_of)


def rerank_sentences(
    plan: Plan,
    vectors: np.ndarray,
    subjects: Callable[[], Sequence[Subject]],
    shortlists: Sequence[Ranking],
    sentences_of: SentencesOf,
) -> list[Ranking]:
    """Rerank each photo's shortlist of sentences."""

    def pairs_of(queries: np.ndarray, ids: np.ndarray, visual: np.ndarray) -> Candidates:
        sentences, index = np.unique(ids, return_inverse=True)
        return Candidates(
            lambda: vectors, subjects, sentences_of(sentences), queries, index, visual
        )

    return _rerank(plan, shortlists, pairs_of)


def _rerank(plan: Plan, shortlists: Sequence[Ranking], pairs_of: PairsOf) -> list[Ranking]:
    rankings = list(shortlists)
    for stage in plan.stages:
        depths = [len(each.ids) if plan.every_term else stage.depth(each) for each in rankings]
        rankings = _run(stage, rankings, depths, pairs_of)
    return rankings


def _run(
    stage: Stage, rankings: list[Ranking], depths: list[int], pairs_of: PairsOf
) -> list[Ranking]:
    """Add the stage's term to each ranking's first candidates, in one batch, and sort those."""
    if not any(depths):
        return rankings
    heads = list(zip(rankings, depths, strict=True))
    ids = np.concatenate([each.ids[:depth] for each, depth in heads])
    visual = np.concatenate([each.visual_score[:depth] for each, depth in heads])
    scores = stage.score(pairs_of(np.repeat(np.arange(len(rankings)), depths), ids, visual))
    reranked = []
    for ranking, depth, end in zip(rankings, depths, np.cumsum(depths), strict=True):
        term, text_score = missing(len(ranking.ids)), ranking.text_score.copy()
        term[:depth], computed = (each[end - depth : end] for each in scores)
        np.copyto(text_score[:depth], computed, where=~np.isnan(computed))
        terms = {**ranking.terms, stage.term: term}
        reranked.append(Ranking(ranking.ids, terms, text_score).sorted(depth))
    return reranked
