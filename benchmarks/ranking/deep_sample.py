"""effort="deep" on a seeded sample of queries, looking at no more photos than it must."""

from unittest.mock import patch

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.ranks import Queries, Ranks
from mmsearch.evaluation.retrieval import query_ranks
from mmsearch.models.scorer import Scorer
from mmsearch.ranking import deep, rerank
from mmsearch.ranking.stage import Candidates, StageScores

QUERIES = 1000


class DeepSample:
    """The captioner is spared a query whose rank is the same under the best and the worst T."""

    def __init__(self, scorer: Scorer, data: Dataset) -> None:
        self.plan, self.data = rerank.Plan(scorer, "deep", cache=True), data
        random, sizes = np.random.default_rng(0), (len(data.sentences), len(data.images))
        self.queries = Queries(*(np.sort(random.permutation(size)[:QUERIES]) for size in sizes))
        self.ceiling, floor = self._with_known_answers(1), self._with_known_answers(-1)
        self.undecided = [
            self.ceiling.text_to_image != floor.text_to_image,
            self.ceiling.image_to_text != floor.image_to_text,
        ]

    def ranks(self) -> Ranks:
        sentences, images = self.undecided
        asked = Queries(self.queries.sentences[sentences], self.queries.images[images])
        found = query_ranks(self.plan, self.data, queries=asked)
        to_image, to_text = self.ceiling.text_to_image.copy(), self.ceiling.image_to_text.copy()
        to_image[sentences], to_text[images] = found.text_to_image, found.image_to_text
        return Ranks(to_image, to_text)

    def _with_known_answers(self, sign: int) -> Ranks:
        photos = (self.data.images[number] for number in self.data.image_index)
        right = set(zip(photos, self.data.sentences, strict=True))

        def score(_: deep.DeepStage, pairs: Candidates) -> StageScores:
            images, numbers = (
                pairs.images(),
                zip(pairs.photo_index, pairs.sentence_index, strict=True),
            )
            text = sign * np.array(
                [float((images[p], pairs.sentences[s]) in right) for p, s in numbers]
            )
            return StageScores(text, text)

        with patch.object(deep.DeepStage, "score", score):
            return query_ranks(self.plan, self.data, queries=self.queries)
