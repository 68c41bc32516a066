"""The dates, places and names in a query, and the photos that have them.

A word is taken for one only where the grammar allows it, so "turkey sandwich" stays a sandwich.
"""

import re
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import NamedTuple

import numpy as np

from mmsearch.catalog import fields
from mmsearch.catalog.dates import MONTHS
from mmsearch.catalog.texts import with_words
from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import PLACE_FIELDS, Mark, split_words
from mmsearch.filters.filter import taken_in
from mmsearch.filters.periods import TIME_WORD, read_periods
from mmsearch.filters.sets import distinct, without
from mmsearch.models.english import word_set
from mmsearch.search.wording import ARTICLES, SHORT_QUERY, Word, is_only_filler, keys_of

NOBODY = np.empty(0, np.int64)
LONGEST_DATE, LONGEST_NAME = 7, 5  # words
_BEFORE_DATES = word_set("in on at from during of")
_BEFORE_PLACES = word_set("in at from near around to")
_BEFORE_NUMBERS = word_set("says saying reads reading number no room flight route model")
_OTHER_NAMES = {
    " ".join(split_words(other)): split_words(name)
    for name, others in {
        "United States": "USA|US|U.S.|U.S.A.|America|United States of America",
        "United Kingdom": "UK|U.K.|Britain|Great Britain",
        "United Arab Emirates": "UAE",
        "Netherlands": "Holland",
        "Czech Republic": "Czechia",
        "Turkey": "Türkiye",
        "South Korea": "Korea",
        "New York City": "NYC|New York",
    }.items()
    for other in others.split("|")
}


class Condition(NamedTuple):
    """Something that a query asks of a photo's metadata. Photos' numbers are in order."""

    sure: np.ndarray  # those whose field says so
    likely: np.ndarray = NOBODY  # those without that field, whose folder or texts say so
    is_binding: bool = True  # false if the words may just as well describe the pixels
    tokens: tuple[str, ...] = ()  # what was looked up, for `hit.matched`
    is_date: bool = False


class Role(Enum):
    NONE = 0  # the words describe the pixels
    EITHER = 1  # they stay in the description, and photos that have them rank higher
    CERTAIN = 2  # they are taken out of the description


@dataclass(frozen=True)
class Span:
    """Some neighbouring words of a query."""

    before: list[Word]
    words: list[Word]
    after: list[Word]

    @property
    def previous(self) -> str:
        return self.before[-1].lower if self.before else ""

    @property
    def is_alone(self) -> bool:
        return is_only_filler(self.before + self.after)

    @property
    def ends_phrase(self) -> bool:
        """That no noun follows for it to describe, as one does in "nice weather"."""
        if self.words[-1].ends_clause or is_only_filler(self.after[:1]):
            return True
        return self.after[0].lower in ("but", "no", "not")

    def cue(self, prepositions: frozenset[str]) -> int:
        """How many words before it announce it, as "in" and "in the" do."""
        words = [word.lower for word in self.before[-2:]]
        if words[-1:] == ["the"]:
            return 2 * (words[0] in prepositions)
        return int(self.previous in prepositions)


def take_dates(view: CatalogView, words: list[Word]) -> tuple[list[Condition], list[Word]]:
    """The conditions, and the words that are left."""
    if not any(TIME_WORD.fullmatch(word.lower) for word in words):
        return [], words
    for span in _spans(words, LONGEST_DATE):
        phrase = " ".join(word.lower for word in span.words)
        if not (periods := read_periods(phrase, date.today())):
            continue
        dated = taken_in(view, periods)
        if (role := _role_of_date(view, span, phrase, bool(len(dated)))) is Role.NONE:
            continue
        tokens = (Mark.YEAR.token([phrase]),) if phrase.isdigit() else ()
        undated = having(view, *tokens) if tokens else NOBODY
        condition = Condition(dated, undated, role is Role.CERTAIN, tokens, is_date=True)
        return [condition], _rest(span, _BEFORE_DATES) if condition.is_binding else words
    return [], words


def take_names(
    view: CatalogView, words: list[Word], *, any_word: bool
) -> tuple[list[Condition], list[Word]]:
    """People and places; with `any_word`, also names that only a folder or a text knows."""
    conditions: list[Condition] = []
    kept: list[Word] = []  # in the description, though a condition has them
    while True:
        for span in _spans(words, LONGEST_NAME):
            is_new = not any(word is other for word in span.words for other in kept)
            if is_new and _may_be_name(span) and (found := _name(view, span, any_word)):
                break
        else:
            return conditions, words
        conditions.append(found)
        if found.is_binding and len(found.sure) + len(found.likely):
            words = _rest(span, _BEFORE_PLACES)
        else:
            kept += span.words


def having(view: CatalogView, *tokens: str) -> np.ndarray:
    """The photos that have all of these, in order."""
    return view.remembered(("words", tokens), lambda: with_words(view.database, tokens))


def place_tokens(keys: list[str]) -> tuple[str, ...]:
    other = _OTHER_NAMES.get(" ".join(keys))
    return tuple(Mark.PLACE.token(name) for name in (keys, other) if name)


def having_any(view: CatalogView, tokens: tuple[str, ...]) -> np.ndarray:
    return distinct(np.concatenate([NOBODY, *(having(view, token) for token in tokens)]))


def _spans(words: list[Word], longest: int) -> list[Span]:
    """The longest first, and of those the last: "Kansas City" before "Kansas"."""
    return [
        Span(words[:start], words[start : start + length], words[start + length :])
        for length in range(min(longest, len(words)), 0, -1)
        for start in range(len(words) - length, -1, -1)
    ]


def _rest(span: Span, prepositions: frozenset[str]) -> list[Word]:
    return span.before[: len(span.before) - span.cue(prepositions)] + span.after


def _role_of_date(view: CatalogView, span: Span, phrase: str, has_photos: bool) -> Role:
    is_cued = span.cue(_BEFORE_DATES) and span.ends_phrase
    if span.previous in ("a", "an"):
        return Role.NONE
    if span.previous in _BEFORE_NUMBERS:  # "flight 2005", unless the word is also a place here
        word = span.before[-1]
        if not (word.is_capitalised and len(having_any(view, place_tokens(keys_of([word]))))):
            return Role.NONE
    if phrase in MONTHS:
        word = span.words[0]
        is_plain = len(phrase) > 3 and word.is_unfamiliar or word.is_capitalised
        is_last = not span.after and span.previous != "the" and len(span.before) < SHORT_QUERY
        is_month = (is_cued and span.previous in ("in", "from", "during")) or (is_plain and is_last)
        is_whole_name = len(phrase) > 3 or phrase == "may"
        is_person = len(having(view, Mark.PERSON.token(word.keys))) and not is_cued
        return Role.CERTAIN if is_month and is_whole_name and not is_person else Role.NONE
    if is_cued or span.is_alone or not re.fullmatch(r"\d{4}s?", phrase):
        return Role.CERTAIN
    if span.after:  # "2019 dogs", but "1965 Mustang" and "the 2000 runners"
        is_short = len(span.before + span.after) < SHORT_QUERY
        return Role.CERTAIN if has_photos and is_short and span.previous != "the" else Role.NONE
    last = span.before[-1]
    if last.is_unfamiliar and not _is_known(view, span.before):  # "Peugeot 2008"
        return Role.EITHER if has_photos else Role.NONE
    return Role.CERTAIN


def _is_known(view: CatalogView, words: list[Word]) -> bool:
    """Whether these words end with a place or a word of the library."""
    endings = (keys_of(words[-length:]) for length in range(1, LONGEST_NAME))
    places = tuple(token for keys in endings for token in place_tokens(keys))
    return bool(len(having_any(view, (*places, *words[-1].keys))))


def _may_be_name(span: Span) -> bool:
    """A quick test that spares most spans of a long sentence a look in the catalogue."""
    words = span.words
    if words[0].is_stop_word or words[-1].is_stop_word or span.previous in ("a", "an"):
        return False
    if len(span.before + words + span.after) <= SHORT_QUERY or span.cue(_BEFORE_PLACES):
        return True
    return all(word.is_capitalised for word in words) or len(words) == words[0].is_unfamiliar


def _name(view: CatalogView, span: Span, any_word: bool) -> Condition | None:
    keys, first = keys_of(span.words), span.words[0]
    is_unfamiliar = any(word.is_unfamiliar for word in span.words)
    # At the start of a query, a capital is no evidence.
    is_capitalised = first.is_capitalised and bool(span.before or span.is_alone)
    is_marked = is_unfamiliar or is_capitalised or len(span.words) > 1
    if is_marked or first.is_capitalised:
        person = Mark.PERSON.token(keys)
        if len(people := having(view, person)):
            return Condition(people, NOBODY, is_marked, (person, *keys))
    if (role := _role_of_place(span, is_marked)) is not Role.NONE:
        tokens = place_tokens(keys)
        if len(there := having_any(view, tokens)):
            unplaced = without(having(view, *keys), having(view, *keys, Mark.PLACE))
            return Condition(there, unplaced, role is Role.CERTAIN, (*tokens, *keys))
    return _other_name(view, span) if any_word and is_unfamiliar else None


def _role_of_place(span: Span, is_marked: bool) -> Role:
    if span.cue(_BEFORE_PLACES) and span.ends_phrase:
        return Role.CERTAIN if is_marked else Role.EITHER  # "a man in orange"
    if not is_marked:
        return Role.NONE
    # "dogs Lisbon", but "a map of Italy", "a golden phoenix" and "Boston terrier"
    is_in_phrase = span.previous == "of" or any(word.lower in ARTICLES for word in span.before)
    is_tag = span.ends_phrase and (not is_in_phrase or span.before[-1].ends_clause)
    return Role.CERTAIN if span.is_alone or is_tag else Role.EITHER


def _other_name(view: CatalogView, span: Span) -> Condition | None:
    """An unfamiliar word among everyday ones. Among others like it, it is another language."""
    if any(word.is_unfamiliar for word in span.before + span.after):
        return None
    if not all(word.is_unfamiliar or word.is_capitalised for word in span.words):
        return None
    keys, is_capitalised = tuple(keys_of(span.words)), span.words[0].is_capitalised
    if len(named := having(view, *keys)):
        return Condition(named, NOBODY, is_capitalised, keys)
    # A place where no photo was taken. It may still be recognised, so it stays in the description.
    is_place = is_capitalised and span.previous == "in" and not span.after
    if is_place and any(fields.has_values(view.database, field) for field in PLACE_FIELDS):
        return Condition(NOBODY)
    return None
