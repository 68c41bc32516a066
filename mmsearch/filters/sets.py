"""Sets of photos, as arrays of their numbers."""

from collections.abc import Iterable
from functools import partial, reduce

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView


def in_all(sets: Iterable[np.ndarray]) -> np.ndarray:
    """Each is in order, with no repeats, and so is the result."""
    return reduce(partial(np.intersect1d, assume_unique=True), sets)


def without(numbers: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    return numbers[np.isin(numbers, unwanted, invert=True)]


def among(numbers: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """np.isin, in a time that does not grow with `ordered`."""
    if not len(ordered):
        return np.zeros(len(numbers), bool)
    return ordered.take(np.searchsorted(ordered, numbers), mode="clip") == numbers


def every_photo(view: CatalogView) -> np.ndarray:
    return view.remembered("present", lambda: photos.present_numbers(view.database))


def absent_photos(view: CatalogView) -> np.ndarray:
    """Those that are missing or set aside. They keep their fields, so a condition can find them."""
    return view.remembered("absent", lambda: photos.absent_numbers(view.database))
