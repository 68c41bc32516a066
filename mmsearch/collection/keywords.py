"""The score's term for a query's words in a photo's name, folders, title or keywords.

A photo that has every word rises above those that merely look right. One that has only some of
them rises a little, so that a folder named "beach" does not answer "a dog on the beach".
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mmsearch.catalog.records import Head
from mmsearch.catalog.words import split_words, with_words
from mmsearch.collection.filters import distinct
from mmsearch.collection.store import Store

# In cosines. A photo that matches a sentence is about 0.12 above one that does not.
SOME_WORDS = 0.02  # times the share that it has
ALL_WORDS = 0.15
NUMBERED = 0.3  # all of a query such as IMG_5195, which says nothing about the pixels
MAX_WORDS = 12

STOP_WORDS = frozenset(
    split_words(
        "a an the and or of in on at to by for from with without is are was were be it its this "
        "that these there some my our his her their up down over under into near as while "
        "photo photograph picture pic image img dsc dcim copy "
        "jpg jpeg png gif bmp tif tiff webp heic heif avif dng cr2 cr3 nef arw raf orf rw2"
    )
)


@dataclass(frozen=True)
class Matches:
    """Photos in groups that share none, each with its bonus."""

    groups: list[tuple[np.ndarray, float]]

    def bonus(self, numbers: np.ndarray) -> np.ndarray:
        bonus = np.zeros(len(numbers), np.float32)
        for members, value in self.groups:
            bonus[_among(numbers, members)] = value
        return bonus

    def within(self, allowed: np.ndarray | None) -> "Matches":
        if allowed is None or not len(allowed):
            return self if allowed is None else Matches([])
        groups = [(members[_among(members, allowed)], value) for members, value in self.groups]
        return Matches([group for group in groups if len(group[0])])


def match_keywords(store: Store, head: Head, sentence: str, scale: float) -> Matches:
    """`scale` is what a cosine of 1 would add to I."""

    def having(*words: str) -> np.ndarray:
        return store.remembered(head, ("words", words), partial(with_words, store.database, words))

    name, dot, suffix = sentence.rpartition(".")
    typed = split_words(name if dot and suffix.isalnum() and len(suffix) <= 4 else sentence)
    telling = [word for word in typed if len(word) > 1 or not word.isascii()]
    telling = [word for word in telling if word not in STOP_WORDS]
    if not telling and len(typed) > 1:  # IMG_0007
        telling = [word for word in typed if word.isdigit()]
    telling = list(dict.fromkeys(telling))[:MAX_WORDS]
    found = [numbers for word in telling if len(numbers := having(word))]
    if not found:
        return Matches([])
    together = np.sort(np.concatenate(found))
    numbers = distinct(together)
    counts = np.diff(np.searchsorted(together, numbers), append=len(together))
    bonus = np.where(counts == len(telling), ALL_WORDS, SOME_WORDS * counts / len(telling))
    if len(found) == len(telling) and not all(word.isalpha() for word in typed):
        bonus[np.isin(numbers, having(*typed[: 2 * MAX_WORDS]))] = NUMBERED
    return Matches([(numbers[bonus == each], scale * float(each)) for each in np.unique(bonus)])


def _among(numbers: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """np.isin, in a time that does not grow with `ordered`."""
    return ordered.take(np.searchsorted(ordered, numbers), mode="clip") == numbers
