"""The shipped model's confidence: two logistic regressions, fitted on validation libraries.

The first says whether the library has the thing at all, mostly from its best visual score. The
second says whether one photo shows it, from that photo's score and the best one.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mmsearch.models.confidence import Confidence, sigmoid
from mmsearch.models.default.phrases import is_phrase, length_in_words
from mmsearch.models.default.visual import Bank

# For each kind of query, the weights of "presence" and of "photo".
Calibration = Mapping[str, Mapping[str, Sequence[float]]]
PER_CENT = 100  # scores are scaled so that all weights are about as large
LONGEST = 15  # words; a longer sentence scores no higher
LARGEST = 10_000  # photos; a larger library repeats itself, and holds few more look-alikes


def kind_of(query: str) -> str:
    return "phrase" if is_phrase(query) else "sentence"


class Traits(NamedTuple):
    """What a phrase's vector says of its scores in any library. A sentence has none."""

    # A common thing, such as "dog", has a tail of training photos that stand out from the rest.
    deviation: float = 0
    skew: float = 0
    usual_score: float = 0  # of a photo that shows the thing


def traits_of(query: str, vector: np.ndarray, photo_bank: Bank, usual: Sequence[float]) -> Traits:
    if not is_phrase(query) or not usual:
        return Traits()
    return Traits(*photo_bank.spread(vector), float(np.dot(usual[:-1], vector)) + usual[-1])


def presence_features(query: str, traits: Traits, best: float, photos: int) -> list[float]:
    """A longer sentence scores higher, and so does the best of more photos."""
    # The largest of n normal values grows as the root of log n.
    size = math.sqrt(math.log(min(photos, LARGEST)))
    return [PER_CENT * best, _log_length(query), size, *(PER_CENT * each for each in traits), 1]


def photo_features(query: str, traits: Traits, score: float, best: float) -> list[float]:
    return [PER_CENT * score, PER_CENT * best, _log_length(query), PER_CENT * traits.usual_score, 1]


def calibrated(
    calibration: Calibration, query: str, traits: Traits, best: float, photos: int
) -> Confidence | None:
    if (weights := calibration.get(kind_of(query))) is None:
        return None
    presence = sigmoid(np.dot(presence_features(query, traits, best, photos), weights["presence"]))
    intercept = np.dot(photo_features(query, traits, 0, best), weights["photo"])
    return Confidence(float(presence), PER_CENT * weights["photo"][0], float(intercept))


def in_one_step(weights: Sequence[float], query: str, best: float, photos: int) -> Confidence:
    """For a checkpoint of version 0.1, which has one regression, for each photo."""
    rest = [math.log(min(length_in_words(query), LONGEST)), math.log(photos), 1]
    slope, intercept = PER_CENT * weights[0], float(np.dot(rest, weights[1:]))
    return Confidence(float(sigmoid(np.array(slope * best + intercept))), slope, intercept)


def _log_length(query: str) -> float:
    return 0 if is_phrase(query) else math.log(min(length_in_words(query), LONGEST))
