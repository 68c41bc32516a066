"""effort="deep": T from a captioner that looks at the pixels, for candidates that are close."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmsearch.errors import PhotoError
from mmsearch.models.captioner import Captioner
from mmsearch.models.terms import DEEP
from mmsearch.photos.decode import ImageSource
from mmsearch.progress import progress_bar
from mmsearch.ranking.ranking import Ranking
from mmsearch.ranking.stage import Candidates, StageScores

logger = logging.getLogger(__name__)

MARGIN, DEPTH = 0.015, 4  # these bound the cost
# Chosen on validation data by `python -m benchmarks.ranking.tune_deep`.
WEIGHT, PRIOR_POWER, TYPICAL_GAIN = 0.002, 0.7, -0.29


class Looks(NamedTuple):
    """`Pairs`, with pixels in place of vectors."""

    images: Sequence[ImageSource | None]
    sentences: Sequence[str]
    photo_index: np.ndarray
    sentence_index: np.ndarray


@dataclass(frozen=True)
class DeepStage:
    captioner: Captioner
    most: int | None  # candidates that the stage before it scored; None for all
    cache: bool
    term = DEEP

    def depth(self, ranking: Ranking) -> int:
        return close_candidates(ranking.score[: self.most])

    def score(self, pairs: Candidates) -> StageScores:
        looks = Looks(pairs.images(), pairs.sentences, pairs.photo_index, pairs.sentence_index)
        text = text_scores(*token_likelihoods(self.captioner, looks, self.cache))
        return StageScores(WEIGHT * text, text)


def close_candidates(scores: np.ndarray) -> int:
    """How many of a ranking's first are worth a look: none, if the best is far ahead."""
    close = int(np.cumprod(scores[:DEPTH] >= scores[:1] - MARGIN).sum())
    return close if close > 1 else 0


def token_likelihoods(
    captioner: Captioner, looks: Looks, cache: bool
) -> tuple[np.ndarray, np.ndarray]:
    """With the photo and without, [pairs, tokens]. All NaN where the photo cannot be read."""
    images, sentences, photo_index, sentence_index = looks
    asked, places = np.unique(sentence_index, return_inverse=True)
    prior = captioner.token_likelihoods(None, [sentences[n] for n in asked], cache=cache)[places]
    seen, photos = np.full_like(prior, np.nan), np.unique(photo_index)
    with progress_bar("Looking closely", total=len(photos), unit="photo") as bar:
        for photo in photos:
            pairs = np.flatnonzero(photo_index == photo)
            texts = [sentences[number] for number in sentence_index[pairs]]
            try:
                if images[photo] is not None:
                    seen[pairs] = captioner.token_likelihoods(images[photo], texts, cache=cache)
            except (PhotoError, OSError) as error:
                logger.info("A photo keeps its standard score: %s", error)
            bar.update()
    return seen, prior


def text_scores(seen: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """T, [pairs]. It is about zero for a typical close candidate, like one that has no file."""
    total = np.nansum(seen - PRIOR_POWER * prior - TYPICAL_GAIN, axis=1)
    return np.where(np.isnan(seen[:, 0]), np.nan, total)
