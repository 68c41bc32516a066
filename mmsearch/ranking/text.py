"""The standard effort's stage: the text score, from the model's own caption network."""

from dataclasses import dataclass

from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.models.terms import TEXT
from mmsearch.ranking.ranking import Ranking
from mmsearch.ranking.stage import Candidates, StageScores


@dataclass(frozen=True)
class TextStage:
    scorer: Scorer
    most: int | None  # candidates; None for all
    direction: Direction
    term = TEXT

    def depth(self, ranking: Ranking) -> int:
        return len(ranking.ids[: self.most])

    def score(self, pairs: Candidates) -> StageScores:
        asked = Pairs(pairs.vectors(), pairs.sentences, pairs.photo_index, pairs.sentence_index)
        likelihoods = self.scorer.likelihoods(asked, self.direction)
        return StageScores(likelihoods.term, likelihoods.text_score)
