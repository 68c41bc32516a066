"""The score's term for a photo's words. It never lifts a photo over those that show the thing.

A photo that only shares a word with the query is lifted to just under those that the pixels
answer. One that also shows the thing goes above them all, and so does one that the query names.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from mmsearch.models.confidence import Confidence

# In cosines. A photo that matches a sentence is about 0.12 above one that does not.
NAMED = 1.0
UNOPPOSED = 0.4  # where the library does not show the thing, so that words are all there is
MARGIN = 0.03  # over the best photo without the words: more than the rerank can make up
MOST_OF_READ = 0.9  # under 1, so that such words alone never lift a text over the best photo
WRITTEN = 0.05  # the encoder reads too, and takes a page that says "dog" for a dog
KEPT_ORDER = 0.05  # of its distance below the floor, a lifted photo keeps this much

# Chances that a photo shows the thing. A place or a date is better evidence than a shared word.
SHOWN, PLAUSIBLE, FLOOR = 0.6, 0.1, 0.1
SURELY_PRESENT, SURELY_ABSENT = 0.9, 0.1
# For a model without confidence, in cosines under the library's best score.
SHOWN_UNDER_BEST, FLOOR_UNDER_BEST = 0.03, 0.05


class Kind(Enum):
    NAME = "it says nothing about pixels"
    CONDITION = "a name, place or date beside a description of the pixels"
    WORD = "a word that also describes pixels"
    NAME_OR_WORD = "a name, unless the library clearly shows such a thing"
    READ = "everyday words that OCR read: a name only if the library clearly shows no such thing"
    PAGE = "as READ, in a screenshot or a document, which may also have none of the words"


@dataclass(frozen=True)
class Match:
    """Photos that have the same part of a query."""

    numbers: np.ndarray  # in order
    share: float  # of the query, from 0 to 1
    kind: Kind
    confidence: float = 0  # that they answer the query, whatever they show


@dataclass(frozen=True)
class Levels:
    """Visual scores that mean something for one query in one library."""

    best: float
    shown: float
    plausible: float
    floor: float
    is_present: bool  # the library probably shows the thing
    is_possible: bool  # it may
    scale: float  # what a cosine of 1 adds to the visual score


def levels_of(confidence: Confidence | None, best: float, scale: float) -> Levels:
    if confidence is None:
        floor = best - scale * FLOOR_UNDER_BEST
        return Levels(best, best - scale * SHOWN_UNDER_BEST, floor, floor, True, True, scale)
    presence = confidence.presence
    # The more doubtful the thing is, the fewer photos stay above those that only have its word.
    chances = SHOWN, PLAUSIBLE, FLOOR / presence if presence > FLOOR else FLOOR
    shown, plausible, floor = (min(best, confidence.score_at(chance)) for chance in chances)
    return Levels(best, shown, plausible, floor, presence >= 0.5, presence > FLOOR, scale)


def settled(match: Match, confidence: Confidence | None, wants_photos: bool) -> Match:
    """With the kinds NAME_OR_WORD and READ decided. PAGE stays only if the query `wants_photos`."""
    if match.kind is Kind.READ or (match.kind is Kind.PAGE and not wants_photos):
        if confidence is not None and confidence.presence <= SURELY_ABSENT:
            return Match(match.numbers, UNOPPOSED * match.share, Kind.NAME)
        return Match(match.numbers, MOST_OF_READ * match.share, Kind.WORD)
    if match.kind is not Kind.NAME_OR_WORD:
        return match
    if confidence is not None and confidence.presence >= SURELY_PRESENT:
        return Match(match.numbers, match.share, Kind.WORD)
    return Match(match.numbers, UNOPPOSED, Kind.NAME, confidence=1)


def lift(match: Match, levels: Levels, visual: np.ndarray, is_spoilt: np.ndarray) -> np.ndarray:
    """The term of photos of this match. `is_spoilt` marks those that show an unwanted thing."""
    if match.kind is Kind.NAME:
        return np.full_like(visual, levels.scale * NAMED * match.share)
    if match.kind is Kind.PAGE:
        to_floor = (1 - KEPT_ORDER) * np.maximum(levels.floor - visual, 0)
        return match.share**2 * to_floor - levels.scale * WRITTEN
    is_condition = match.kind is Kind.CONDITION
    is_strong = is_condition or match.share == 1
    if is_strong and not (levels.is_present if is_condition else levels.is_possible):
        return np.full_like(visual, levels.scale * UNOPPOSED * match.share)
    cutoff = levels.plausible if is_condition else levels.shown
    both_ways = levels.scale * MARGIN + (levels.best - cutoff if is_strong else 0)
    to_floor = (1 - KEPT_ORDER) * np.maximum(levels.floor - visual, 0)
    term = np.where((visual >= cutoff) & ~is_spoilt, both_ways, to_floor)
    return term * (match.share if is_condition else match.share**2)
