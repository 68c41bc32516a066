"""effort="deep" on a seeded sample of queries, looking at no more photos than it must."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.ranks import Queries, Ranks
from mmsearch.evaluation.retrieval import cached_plan, query_ranks
from mmsearch.models.scorer import Scorer
from mmsearch.ranking import deep
from mmsearch.ranking.stage import Candidates, StageScores, TextStage

QUERIES = 1000


class RememberedStage:
    """Scores each pair once, however often its query is ranked."""

    def __init__(self, stage: TextStage) -> None:
        self.term, self.depth, self._score = stage.term, stage.depth, stage.score
        self._known: dict[tuple[bytes, str], np.ndarray] = {}

    def score(self, pairs: Candidates) -> StageScores:
        photos = [row.tobytes() for row in pairs.vectors()]
        numbers = zip(pairs.photo_index, pairs.sentence_index, strict=True)
        keys = [(photos[p], pairs.sentences[s]) for p, s in numbers]
        if new := [place for place, key in enumerate(keys) if key not in self._known]:
            which = {name: getattr(pairs, name)[new] for name in ("photo_index", "sentence_index")}
            scores = np.transpose(self._score(replace(pairs, **which)))
            self._known.update(zip((keys[place] for place in new), scores, strict=True))
        return StageScores(*np.transpose([self._known[key] for key in keys]))


class DeepSample:
    """A stage is spared a query whose rank is the same under its best and its worst scores."""

    def __init__(self, scorer: Scorer, data: Dataset, queries: int = QUERIES) -> None:
        self.plan, self.data = cached_plan(scorer, "deep"), data
        self.plan.stages[0] = RememberedStage(self.plan.stages[0])
        random, sizes = np.random.default_rng(0), (len(data.sentences), len(data.images))
        self.queries = Queries(*(np.sort(random.permutation(size)[:queries]) for size in sizes))
        photos = (data.images[number] for number in data.image_index)
        self._right = set(zip(photos, data.sentences, strict=True))

    def ranks(self) -> Ranks:
        return self._settled(self.queries, [deep.LargeStage, deep.CaptionerStage])

    def _settled(self, queries: Queries, stages: list[type]) -> Ranks:
        """`stages` have yet to be run for real."""
        if not stages:
            return query_ranks(self.plan, self.data, queries=queries)
        ceiling, floor = (self._with_known_answers(queries, stages, sign) for sign in (1, -1))
        to_image, to_text = ceiling.text_to_image.copy(), ceiling.image_to_text.copy()
        sentences, images = to_image != floor.text_to_image, to_text != floor.image_to_text
        asked = Queries(queries.sentences[sentences], queries.images[images])
        found = self._settled(asked, stages[1:])
        to_image[sentences], to_text[images] = found.text_to_image, found.image_to_text
        return Ranks(to_image, to_text)

    def _with_known_answers(self, queries: Queries, stages: list[type], sign: int) -> Ranks:
        def score(_: object, pairs: Candidates) -> StageScores:
            subjects = pairs.subjects()
            numbers = zip(pairs.photo_index, pairs.sentence_index, strict=True)
            right = [(subjects[p].source, pairs.sentences[s]) in self._right for p, s in numbers]
            return StageScores(*[sign * np.array(right, np.float32)] * 2)

        with ExitStack() as patches:
            for stage in stages:
                patches.enter_context(patch.object(stage, "score", score))
            return query_ranks(self.plan, self.data, queries=queries)
