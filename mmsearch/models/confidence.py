"""From visual scores to the chance that a photo answers a query."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Confidence:
    """For one query in one library. No photo is likelier than that the library has any such."""

    presence: float  # the chance that some photo of the library answers the query
    slope: float  # of a photo's log-odds in its visual score, given that one does
    intercept: float

    def of(self, visual_scores: np.ndarray) -> np.ndarray:
        return np.minimum(sigmoid(self.slope * visual_scores + self.intercept), self.presence)

    def score_at(self, chance: float) -> float:
        """The visual score from which a photo has this chance, if the library has the thing."""
        return (math.log(chance / (1 - chance)) - self.intercept) / self.slope


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2
