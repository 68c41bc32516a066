"""What a photo's words add to its log-odds of showing a thing. They never bury the pixels.

A photo that only has the query's words is lifted to a floor, under those that show the thing.
One that also shows it goes above them all.
"""

from dataclasses import dataclass

import numpy as np

SHOWN, BOTH_WAYS = 0.4, 12.0  # from a chance of 0.6, the log-odds gain this much
FLOOR, UNOPPOSED = -3.0, 0.0  # the second is the floor where no photo clearly shows the thing
KEPT_ORDER = 0.05  # of its distance below a floor, a lifted photo keeps this much


@dataclass(frozen=True)
class Match:
    """Photos that have all the words of a description."""

    numbers: np.ndarray  # in order
    share: float  # from 0 to 1: less for a common word, and in a long text
    is_read: bool = False  # by OCR. The encoder reads too, so its opinion is no second one.


def lift(match: Match, odds: np.ndarray, is_shown: bool) -> np.ndarray:
    """`is_shown` is whether any photo clearly shows the thing."""
    both_ways = BOTH_WAYS * (odds >= SHOWN) * (not match.is_read)
    return match.share**2 * (both_ways + up_to(FLOOR if is_shown else UNOPPOSED, odds))


def up_to(floor: float, odds: np.ndarray) -> np.ndarray:
    return (1 - KEPT_ORDER) * np.maximum(floor - odds, 0)
