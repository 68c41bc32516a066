"""The two stages of effort="deep". Larger models look again at the candidates that are close."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsearch.method import DEEP, LARGE
from mmsearch.models.captioner import Captioner
from mmsearch.models.default.vocabulary import split_words
from mmsearch.models.english import is_everyday
from mmsearch.models.large_encoder import LargeEncoder
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.looks import Looker, looks_at
from mmsearch.ranking.ranking import Ranking, missing
from mmsearch.ranking.stage import Candidates, StageScores

DEPTH, LARGE_MARGIN, MARGIN = 4, 0.025, 0.01  # these bound the cost
# Chosen on validation data, by `python -m benchmarks.ranking.tune_deep`.
LARGE_WEIGHT, TYPICAL_LEAD = 0.5, -0.002
WEIGHT, PRIOR_POWER, TYPICAL_GAIN = 0.001, 0.7, -0.21


@dataclass(frozen=True)
class LargeStage:
    """Moves the visual score part of the way to the large encoder's."""

    encoder: LargeEncoder
    most: int | None  # candidates that the stage before it scored; None for all
    store: LookStore | None
    cache: bool
    term = LARGE

    def depth(self, ranking: Ranking) -> int:
        return close_candidates(ranking.score[: self.most], LARGE_MARGIN)

    def score(self, pairs: Candidates) -> StageScores:
        term = missing(len(pairs.photo_index))
        seen, looks, sentences = _seen(self.encoder, pairs, np.arange(len(term)), self.store)
        if looks:
            large = self.encoder.visual_scores(looks, sentences, cache=self.cache)
            term[seen] = LARGE_WEIGHT * (large - pairs.visual_score[seen] - TYPICAL_LEAD)
        return StageScores(term, missing(len(term)))


@dataclass(frozen=True)
class CaptionerStage:
    captioner: Captioner
    most: int | None
    store: LookStore | None
    cache: bool
    term = DEEP

    def depth(self, ranking: Ranking) -> int:
        return close_candidates(ranking.score[: self.most], MARGIN)

    def score(self, pairs: Candidates) -> StageScores:
        trust = np.array([english_trust(pairs.sentences[n]) for n in pairs.sentence_index])
        seen, looks, sentences = _seen(self.captioner, pairs, np.flatnonzero(trust), self.store)
        text = missing(len(trust))
        if looks:
            text[seen] = text_scores(
                *token_likelihoods(self.captioner, looks, sentences, self.cache)
            )
        return StageScores(WEIGHT * trust * text, text)


def close_candidates(scores: np.ndarray, margin: float) -> int:
    """How many of a ranking's first are worth a look: none, if the best is far ahead."""
    close = int(np.cumprod(scores[:DEPTH] >= scores[:1] - margin).sum())
    return close if close > 1 else 0


def english_trust(sentence: str) -> float:
    """From 0 to 1. The captioner writes English sentences, so it cannot judge anything else."""
    words = split_words(sentence)
    everyday = sum(map(is_everyday, words))
    share = everyday / max(len(words), 1)
    return float(np.clip((share - 0.6) / 0.2, 0, 1) * np.clip((everyday - 2) / 2, 0, 1))


def token_likelihoods(
    captioner: Captioner, looks: Sequence[bytes], sentences: Sequence[str], cache: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of each sentence with the look in the same place, and without one, [pairs, tokens]."""
    distinct = list(dict.fromkeys(sentences))
    priors = dict(
        zip(distinct, captioner.token_likelihoods(None, distinct, cache=cache), strict=True)
    )
    seen = captioner.paired_likelihoods(looks, sentences, cache=cache)
    return seen, np.stack([priors[sentence] for sentence in sentences])


def text_scores(seen: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """T, [pairs]. It is about zero for a typical close candidate, like one that has no file."""
    return np.nansum(seen - PRIOR_POWER * prior - TYPICAL_GAIN, axis=1)


def _seen(
    looker: Looker, pairs: Candidates, wanted: np.ndarray, store: LookStore | None
) -> tuple[list[int], list[bytes], list[str]]:
    """Those of the `wanted` pairs whose photo could be looked at, their looks and sentences."""
    if not len(wanted):
        return [], [], []
    subjects, photos = pairs.subjects(), np.unique(pairs.photo_index[wanted]).tolist()
    found = looks_at(looker, [subjects[photo] for photo in photos], store)
    looks = {photo: look for photo, look in zip(photos, found, strict=True) if look}
    seen = [pair for pair in wanted.tolist() if pairs.photo_index[pair] in looks]
    sentences = [pairs.sentences[number] for number in pairs.sentence_index[seen]]
    return seen, [looks[photo] for photo in pairs.photo_index[seen]], sentences
