"""The index's id for each vector of a photo. A video has one for each of its moments.

The photo's number is in the low bits and the part's place above it, so a first part's id is just
the number.
"""

from typing import Any

import numpy as np

PLACE_SHIFT = 48
FIRST_FURTHER_PART = 1 << PLACE_SHIFT


def part_id(photo: int, place: int) -> int:
    return photo | place << PLACE_SHIFT


def photo_of(ids: Any) -> Any:
    """Of one id, or of an array."""
    return ids & (FIRST_FURTHER_PART - 1)


def place_of(ids: Any) -> Any:
    return ids >> PLACE_SHIFT


def distinct(ids: np.ndarray) -> np.ndarray:
    """np.unique, which hashes integers, takes 50 times as long on a million of them."""
    ordered = np.sort(np.asarray(ids, np.int64))
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]
