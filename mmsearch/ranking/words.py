"""What a photo's words add to its log-odds of showing a thing. They never bury the pixels.

A photo that only shares a word with the query is lifted to just under those that may show the
thing. One that also shows it goes above them all.
"""

from dataclasses import dataclass

import numpy as np

SHOWN, FLOOR = 0.4, -2.2  # chances of 0.6 and 0.1
BOTH_WAYS = 12.0
KEPT_ORDER = 0.05  # of its distance below a floor, a lifted photo keeps this much


@dataclass(frozen=True)
class Match:
    """Photos that have the same part of a description."""

    numbers: np.ndarray  # in order
    share: float  # from 0 to 1, and less for a common word
    is_whole: bool = False  # all its words, and not in read text, which the encoder sees too


def lift(match: Match, odds: np.ndarray) -> np.ndarray:
    both_ways = BOTH_WAYS * (odds >= SHOWN) * match.is_whole
    return match.share**2 * (both_ways + up_to(FLOOR, odds))


def up_to(floor: float, odds: np.ndarray) -> np.ndarray:
    return (1 - KEPT_ORDER) * np.maximum(floor - odds, 0)
