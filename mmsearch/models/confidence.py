"""From a photo's score to the chance that it answers a query, whatever else the library holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

LONGEST = 15  # words; a longer sentence scores no higher


@dataclass(frozen=True)
class Confidence:
    """For one query. The log-odds are linear in the visual score plus the region term."""

    slope: float
    intercept: float
    without_regions: float = 1.0  # a stand-in is less sure: its log-odds are this share

    def of(self, scores: np.ndarray, has_regions: np.ndarray | bool = True) -> np.ndarray:
        log_odds = self.slope * scores + self.intercept
        return sigmoid(np.where(has_regions, log_odds, self.without_regions * log_odds))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


@dataclass(frozen=True)
class Cutoff:
    """The score whose chance is one half. A general word scores lower than a particular one."""

    slope: float  # of the log-odds
    constant: float
    per_log_word: float = 0.0
    weights: Sequence[float] = ()  # on the query's vector

    def of(self, vector: np.ndarray, words: float) -> float:
        by_vector = float(np.dot(self.weights, vector)) if self.weights else 0
        return self.constant + self.per_log_word * math.log(min(words, LONGEST)) + by_vector


def cutoffs_of_format_1(fusion: Mapping[str, Any]) -> dict[str, Cutoff]:
    """Its regressions also knew the library. They are taken at 1,000 photos, and scores in %."""
    if weights := fusion.get("confidence"):
        score, length, size, constant = weights
        cutoff = _solved(score, constant + size * math.log(1000), length)
        return {"phrase": cutoff, "sentence": cutoff}
    if not (calibration := fusion.get("calibration")):
        return {}
    best, length, size, *_, constant = calibration["sentence"]["presence"]
    sentence = _solved(best, constant + size * math.sqrt(math.log(1000)), length)
    # The library's best photo is taken to lie one unit of log-odds above the thing's usual score.
    score, best, _, usual, constant = calibration["phrase"]["photo"]
    *weights, bias = -(best + usual) / score * np.array(fusion["usual_score"])
    phrase = Cutoff(100 * score, bias - (constant + best / score) / (100 * score), 0, weights)
    return {"phrase": phrase, "sentence": sentence}


def _solved(score: float, constant: float, length: float) -> Cutoff:
    return Cutoff(100 * score, -constant / (100 * score), -length / (100 * score))
