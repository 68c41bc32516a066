"""What a stage of the rerank is: it adds one costly term to the scores of the best candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mmsearch.method import TEXT
from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import Ranking


@dataclass(frozen=True)
class Candidates:
    """Pairs of a photo and a sentence. A stage fetches the photos in the form that it needs."""

    vectors: Callable[[], np.ndarray]
    subjects: Callable[[], Sequence[Subject]]
    sentences: Sequence[str]
    photo_index: np.ndarray  # [pairs]
    sentence_index: np.ndarray  # [pairs]
    visual_score: np.ndarray  # [pairs]


class StageScores(NamedTuple):
    """Arrays of [pairs], NaN for a pair that could not be scored."""

    term: np.ndarray
    text_score: np.ndarray


class Stage(Protocol):
    @property
    def term(self) -> str:
        """The name of the term that it adds."""

    def depth(self, ranking: Ranking) -> int:
        """How many of the ranking's first candidates it scores and reorders."""

    def score(self, pairs: Candidates) -> StageScores: ...


@dataclass(frozen=True)
class TextStage:
    scorer: Scorer
    most: int | None  # candidates; None for all
    direction: Direction
    weight: float | None  # None for the model's
    term = TEXT

    def depth(self, ranking: Ranking) -> int:
        return len(ranking.ids[: self.most])

    def score(self, pairs: Candidates) -> StageScores:
        asked = Pairs(pairs.vectors(), pairs.sentences, pairs.photo_index, pairs.sentence_index)
        likelihoods = self.scorer.likelihoods(asked, self.direction)
        term = likelihoods.term if self.weight is None else self.weight * likelihoods.text_score
        return StageScores(term, likelihoods.text_score)
