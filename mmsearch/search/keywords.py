"""The score's term for a query's words in a photo's name, folders, title or keywords.

A query that a photo has word for word is a name, and the photo rises above those that merely look
right. Any other query is a description, and its words only tip the balance: a folder named "dog
sitter" does not answer "a dog".
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import split_words, with_words
from mmsearch.photos import formats
from mmsearch.search.filters import distinct

# In cosines. A photo that matches a sentence is about 0.12 above one that does not.
SOME_WORDS = 0.01  # times the share of the telling words that it has
TELLING_WORDS = 0.04  # all of those
EVERY_WORD = 0.15
NUMBERED = 0.3  # every word of a query such as IMG_5195, which says nothing about the pixels
MAX_WORDS = 24

IGNORED = frozenset(split_words("photo photograph picture pic image"))
STOP_WORDS = frozenset(
    split_words(
        "an the and or of in on at to by for from with without is are was were be it its this "
        "that these there some my our his her their up down over under into near as while "
        "img dsc dcim copy"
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


def match_keywords(view: CatalogView, sentence: str, scale: float) -> Matches:
    """`scale` is what a cosine of 1 would add to I."""

    def having(*words: str) -> np.ndarray:
        return view.remembered(("words", words), partial(with_words, view.database, words))

    name, _, suffix = sentence.strip().rpartition(".")
    typed = split_words(name if suffix.lower().encode() in formats.PHOTOS else sentence)
    typed = [word for word in dict.fromkeys(typed) if word not in IGNORED][:MAX_WORDS]
    telling = [w for w in typed if w not in STOP_WORDS and (len(w) > 1 or not w.isascii())]
    telling = telling or [word for word in typed if word.isdigit()]  # IMG_0007
    found = [numbers for word in telling if len(numbers := having(word))]
    if not found:
        return Matches([])
    together = np.sort(np.concatenate(found))
    numbers = distinct(together)
    counts = np.diff(np.searchsorted(together, numbers), append=len(together))
    bonus = np.where(counts == len(telling), TELLING_WORDS, SOME_WORDS * counts / len(telling))
    if len(found) == len(telling):
        numbered = not all(word.isalpha() for word in typed)
        bonus[np.isin(numbers, having(*typed))] = NUMBERED if numbered else EVERY_WORD
    return Matches([(numbers[bonus == each], scale * float(each)) for each in np.unique(bonus)])


def _among(numbers: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """np.isin, in a time that does not grow with `ordered`."""
    return ordered.take(np.searchsorted(ordered, numbers), mode="clip") == numbers
