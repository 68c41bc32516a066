"""Which words of a query are dates, people, places and other names.

A word is taken for one only where the grammar allows it, so "turkey sandwich" stays a sandwich.
"""

import re
from dataclasses import dataclass
from datetime import date

from mmsearch.catalog.dates import MONTHS
from mmsearch.catalog.words import Mark
from mmsearch.filters.periods import EARLIEST, TIME_WORD, Period, read_periods
from mmsearch.filters.sets import among
from mmsearch.models.english import word_set
from mmsearch.query.library import Library
from mmsearch.query.tree import Leaf, Named, Node, Or, Person, Place, Taken, Titled
from mmsearch.query.wording import COLOURS, NEGATIONS, VISITING, Token, as_text

LONGEST_DATE, LONGEST_NAME = 9, 4  # tokens
SHORT_QUERY = 8  # tokens. A longer one describes a scene, and is read more cautiously.
_CUES = word_set("in at from near around to on during outside") | {"outside of", "away from"}
_BEFORE_NUMBERS = word_set(
    "a an his her their says saying reads reading number room flight route model windows peugeot"
)
_BEFORE_LOOKS = word_set("map maps flag flags")
_AFTER_LOOKS = word_set("terrier terriers retriever sprouts pudding cheesecake roll duck hat")
_BEFORE_STRANGERS = word_set("st saint san mount mt lake")  # "St Peter", like "Peter Pan"
_KINDS_OF_NAME = word_set("folder album tagged named called titled keyword")
_LATER_MONTHS = re.compile(rf"(?:(?:,|or|and) (?:{'|'.join(MONTHS)})\w* ?)+(\d{{4}})\b", re.I)
_NOTHING = Token("", "comma")


@dataclass(frozen=True)
class Span:
    """Some neighbouring tokens of a query."""

    before: list[Token]
    words: list[Token]
    after: list[Token]

    @property
    def text(self) -> str:
        return as_text([*self.words[:-1], Token(f" {self.words[-1].text}", "word")])

    @property
    def previous(self) -> Token:
        return next((each for each in self.before[::-1] if each.lower != "the"), _NOTHING)

    @property
    def following(self) -> Token:
        return self.after[0] if self.after else _NOTHING

    @property
    def is_short(self) -> bool:
        return len(self.before) + len(self.after) < SHORT_QUERY

    @property
    def ends_phrase(self) -> bool:
        """That no noun follows for it to describe, as one does in "nice weather"."""
        is_noun = self.following.is_telling and not self.following.node
        return not is_noun or self.following.lower in VISITING or self.words[-1].typed[-1] in ".:)"

    def is_listed_with(self, kind: type) -> bool:
        """As "nice" is in "paris or nice"."""
        pairs = (self.before[:-3:-1], self.after[:2])
        return any(
            len(pair) == 2 and pair[0].role in ("or", "and") and isinstance(pair[1].node, kind)
            for pair in pairs
        )


def with_leaves(tokens: list[Token], library: Library, today: date) -> list[Token]:
    """With one token for each date and name. The longest wins: "Kansas City" over "Kansas"."""
    # Names are read twice, since one that has been found is evidence for its neighbours.
    for longest in (LONGEST_DATE, LONGEST_NAME, LONGEST_NAME):
        start = 0
        while start < len(tokens):
            for end in range(min(len(tokens), start + longest), start, -1):
                span = Span(tokens[:start], tokens[start:end], tokens[end:])
                if span.words[0].role != "word" or span.words[-1].role != "word":
                    continue
                is_date = longest == LONGEST_DATE
                if leaf := _date(span, library, today) if is_date else _name(span, library):
                    tokens = [*span.before, Token(f" {span.text}", "leaf", leaf), *span.after]
                    break
            start += 1
    return [*map(_in_context, [_NOTHING, *tokens], tokens, [*tokens[1:], _NOTHING])]


def _in_context(before: Token, token: Token, after: Token) -> Token:
    if token.lower.startswith(("outside", "away ")) and isinstance(after.node, Place | Taken):
        return Token(token.typed, "not")
    is_foreign = before.is_unfamiliar and after.is_unfamiliar and not after.lower.endswith("s")
    return Token(token.typed, "word") if is_foreign and token.lower == "no" else token  # Portuguese


def _date(span: Span, library: Library, today: date) -> Leaf | None:
    first, previous = span.words[0], span.previous
    if '"' in first.typed or not any(TIME_WORD.fullmatch(each.lower) for each in span.words):
        return None
    text = span.text
    if first.lower in MONTHS and (listed := _LATER_MONTHS.match(as_text(span.after))):
        text += f" {listed[1]}"  # "May or June 2019"
    if text.isdigit() and span.is_listed_with(Taken):  # "Halloween 2021 and 2022"
        occasion = re.fullmatch(r"(\D+)\d{4}", as_text(span.before[-2:-1]))
        is_yearly = occasion and not re.match(
            "after|before|since|until|from|the", occasion[1], re.I
        )
        text = f"{occasion[1]}{text}" if occasion and is_yearly else text
    if not (periods := read_periods(text, today)):
        return None
    is_after_place = previous.is_capitalised and library.has(Place(previous.text))  # "Reading 2005"
    if previous.lower in _BEFORE_NUMBERS and not is_after_place:
        return None
    leaf, bare = Taken(text, tuple(periods)), text.lower().removeprefix("the ")
    is_cued = previous.lower in _CUES and span.ends_phrase
    if bare in MONTHS:  # "May" is also a person, and "march" a thing
        is_plain = first.is_capitalised or first.is_unfamiliar and len(bare) > 3
        is_tag = is_plain and span.is_short and not library.has(Person(text))
        is_month = is_tag or is_cued and previous.lower in ("in", "from", "during")
        return leaf if first.lower != "the" and (is_month or span.is_listed_with(Taken)) else None
    if not span.ends_phrase:  # "2019 dogs", but not "1965 Mustang" or "the 2000 runners"
        until = Taken(text, (Period(EARLIEST, periods[-1].last),))
        is_count = bare.isdigit() and (first.lower == "the" or not library.has(until))
        return leaf if span.is_short and not is_count else None
    is_counter = bare.isdigit() and not (span.before or span.after or library.has(leaf))
    return None if is_counter and library.has(Named(text)) else leaf


def _name(span: Span, library: Library) -> Node | None:
    words, previous, following = span.words, span.previous, span.following
    if not (words[0].is_telling and words[-1].is_telling) or previous.lower in ("a", "an"):
        return None
    if any(word.role in ("leaf", "comma", *NEGATIONS) for word in words):
        return None
    is_unfamiliar = any(word.is_unfamiliar for word in words)
    # At the start of a query, a capital is evidence only if no noun follows.
    is_subject = span.ends_phrase or following.lower.endswith("ing") or "'" in words[-1].typed
    is_capitalised = words[0].is_capitalised and bool(span.before or is_subject)
    if not (span.is_short or is_capitalised or previous.lower in _CUES or words[0].is_unfamiliar):
        return None
    is_marked = is_unfamiliar or is_capitalised or len(words) > 1
    if (is_marked or span.is_listed_with(Person)) and library.has(Person(span.text)):
        is_stranger = following.is_capitalised and not (is_subject or _is_known(following, library))
        return None if is_stranger or previous.lower in _BEFORE_STRANGERS else Person(span.text)
    if library.has(Place(span.text)):
        return Place(span.text) if _may_be_place(span, is_marked) else None
    is_proper = span.is_short and (is_unfamiliar or is_capitalised) and _may_be_place(span, True)
    if is_proper and (places := library.places_called(span.text)):
        return Or.of(places)
    return _other_name(span, library) if all(word.role == "word" for word in words) else None


def _is_known(token: Token, library: Library) -> bool:
    return any(library.has(kind(token.text)) for kind in (Person, Place, Named))


def _may_be_place(span: Span, is_marked: bool) -> bool:
    before = [each.lower for each in span.before[-3:]]
    if span.following.lower in _AFTER_LOOKS or before[-1:] == ["of"] and _BEFORE_LOOKS & {*before}:
        return False
    if span.previous.lower in _CUES or span.is_listed_with(Place):
        is_thing = before[-1:] == ["the"] or re.fullmatch(COLOURS, span.text)  # "a man in orange"
        return is_marked or span.ends_phrase and not is_thing
    is_tag = span.ends_phrase and span.words[0].is_capitalised
    return is_marked and (is_tag or span.is_short and not {"a", "an"} & {*before})


def _other_name(span: Span, library: Library) -> Leaf | None:
    """One that only a folder or a text knows, a misspelt one, or a place that no photo has."""
    words, text, previous, following = span.words, span.text, span.previous, span.following
    if _KINDS_OF_NAME & {previous.lower, following.lower} and library.has(Named(text)):
        return Named(text)
    if not all(word.is_unfamiliar or word.is_capitalised for word in words):
        return None
    is_cued = previous.lower in _CUES or span.is_listed_with(Place)
    is_proper = is_cued and words[0].is_capitalised and span.ends_phrase
    if not any(word.is_unfamiliar for word in words):  # "dogs from Summer Camp"
        is_title = is_proper and previous.lower != "on" or library.has(Titled(text))
        return Named(text) if is_title and library.has(Named(text)) else None
    # Among other unfamiliar words, it is another language. A bare number counts or names a model.
    is_foreign = following.is_unfamiliar and not _is_known(following, library)
    is_number = text.isdigit() and (previous.is_telling or following.is_telling)
    is_doubtful = is_foreign or previous.is_unfamiliar or is_number
    if is_doubtful or not (span.is_short or words[0].is_capitalised):
        return None
    is_english = span.is_short and not any(each.is_unfamiliar for each in span.before)
    leaf = Named(text) if library.has(Named(text)) else is_english and library.respelt(text)
    if leaf:  # "Hund" is no name, even beside a folder "Hund sitter", where other photos show dogs
        if is_proper or words[0].is_capitalised and library.is_folder(leaf.text):
            return leaf
        return leaf if among(library.clearly_showing(text), library.sure(leaf)).all() else None
    is_place = is_proper and previous.lower in ("in", "or") and is_english
    return Place(text) if is_place and len(library.having(Mark.PLACE)) else None
