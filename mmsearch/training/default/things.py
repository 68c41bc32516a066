"""Queries of one or two words, drawn from captions, and which photos show each thing.

The captions' authors supply the labels: a photo shows a thing if two of its captions name it, and
does not if none does. A thing that is in view but that nobody named therefore counts as absent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.default.vocabulary import split_words
from mmsearch.models.english import STOP_WORDS

ARTICLES = {"a", "an", "the"}
AFTER_NOUNS = {"", "and", "at", "by", "in", "is", "near", "next", "on", "that", "under", "with"}
NOT_A_HEAD = ("ing", "ed", "ts", "ds", " who")  # "man riding", "plate topped", "dog sits"
NOUN_SHARE = 0.15
CORPUS_LEAST = 12  # times that a thing is named in a large body of captions


def find_things(sentences: Iterable[str], *, least: int) -> list[str]:
    """Phrases that often fill a whole noun phrase, as in "a [fire hydrant] on the street"."""
    anywhere: Counter[str] = Counter()
    whole: Counter[str] = Counter()
    for sentence in sentences:
        words = [*split_words(sentence), ""]
        for start in range(len(words) - 1):
            for end in range(start + 1, min(start + 3, len(words))):
                phrase = " ".join(words[start:end])
                anywhere[phrase] += 1
                if words[end] in AFTER_NOUNS or words[end].endswith("ing"):
                    whole[phrase] += start > 0 and words[start - 1] in ARTICLES
    return sorted(
        phrase
        for phrase, count in whole.items()
        if count >= max(least, NOUN_SHARE * anywhere[phrase])
        and AFTER_NOUNS.isdisjoint(phrase.split())
        and not (" " in phrase and phrase.endswith(NOT_A_HEAD))
    )


def mentions(data: Dataset, things: list[str]) -> np.ndarray:
    """[photos, things]: how many of a photo's captions have all the thing's words."""
    having: defaultdict[str, set[int]] = defaultdict(set)
    for number, sentence in enumerate(data.sentences):
        for word in split_words(sentence):
            having[_singular(word)].add(number)
    counts = np.zeros((len(data.images), len(things)), int)
    for column, thing in enumerate(things):
        naming = set.intersection(*(having[_singular(word)] for word in thing.split()))
        np.add.at(counts[:, column], data.image_index[list(naming)], 1)
    return counts


def presence(data: Dataset, things: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """[photos, things] twice: it shows the thing; it may, as a caption has the thing's noun."""
    nouns = [thing.split()[-1] for thing in things]
    return mentions(data, things) >= 2, mentions(data, nouns) > 0


def sentence_presence(
    data: Dataset, texts: list[str], sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `presence`, for texts taken from the captions numbered in `sources`.

    Another photo shows one if its captions have all its telling words, and may if they have most.
    """
    of_photo: list[set[str]] = [set() for _ in data.images]
    for sentence, photo in zip(data.sentences, data.image_index, strict=True):
        of_photo[photo] |= _telling(sentence)
    wanted = [*map(_telling, texts)]
    share = np.array([[len(have & w) / max(len(w), 1) for w in wanted] for have in of_photo])
    own = np.arange(len(data.images))[:, None] == data.image_index[sources]
    return own | (share == 1), own | (share > 0.5)


def opening_words(sentence: str, count: int) -> str:
    """The start of a caption, as someone in a hurry would type it: "a man riding a horse"."""
    words = split_words(sentence)[:count]
    while words and words[-1] in STOP_WORDS:
        words.pop()
    return " ".join(words) or sentence


def average_precision(order: np.ndarray, shows: np.ndarray, may_show: np.ndarray) -> float:
    """Of photos in this order. One that only may show the thing counts neither way."""
    relevant = shows[order[(shows | ~may_show)[order]]]
    return float(np.mean(np.cumsum(relevant)[relevant] / (1 + np.flatnonzero(relevant))))


def _telling(sentence: str) -> set[str]:
    return {_singular(word) for word in split_words(sentence) if word not in STOP_WORDS}


def _singular(word: str) -> str:
    """Not English, but the same for a noun and its plural."""
    return word.removesuffix("'s").removesuffix("s").removesuffix("e")
