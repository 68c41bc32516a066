"""Reading a query: which part is for the pixels, and which for the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mmsearch.catalog.view import CatalogView
from mmsearch.filters.sets import every_photo, in_all, without
from mmsearch.ranking.words import Kind, Match
from mmsearch.search import keywords
from mmsearch.search.conditions import Condition, take_dates, take_names
from mmsearch.search.read_text import Pages, in_read_text, pages_in
from mmsearch.search.wording import (
    as_text,
    as_words,
    is_only_filler,
    split_negation,
    tidied,
    without_filler,
)

ANY_PHOTO = "a photo"
AFTER_CONDITIONS = 0.3  # the share of IMG_2008 in the query "2008"


@dataclass(frozen=True)
class Reading:
    description: str  # for the model
    unwanted: list[str]
    asks_pixels: bool = True  # false if it is all names, places and dates, and only they count
    conditions: list[Condition] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)  # no photo is in two
    tokens: frozenset[str] = frozenset()  # what was looked up, for `hit.matched`
    pages: Pages | None = None


def read(view: CatalogView, typed: str, unwanted: Sequence[str]) -> Reading:
    """`unwanted` is what `without=` was given."""
    text = without_filler(typed)
    conditions, words = take_dates(view, as_words(text))
    wanted, negated = split_negation(as_text(words))
    affirmed = wanted if negated else text
    literal = keywords.every_word(view, affirmed)
    # Where photos have every word of an unfamiliar phrase, it is one name and is not taken apart.
    is_one_name = not conditions and any(match.kind is not Kind.WORD for match in literal)
    names, rest = take_names(view, as_words(wanted), any_word=not is_one_name)
    conditions += names
    things = []
    for thing in (*negated, *unwanted):
        excluded, left = _read_unwanted(view, thing)
        conditions += excluded
        things += left
    is_whole = len(rest) == len(text.split()) and not negated
    asks_pixels = is_whole or not is_only_filler(rest)
    if asks_pixels:
        description = text if is_whole else tidied(rest)
    else:  # the pixels still put the photos of a place in order
        description = ANY_PHOTO if negated else text
    whole = keywords.whole_names(view, [typed, text])
    if not conditions:
        found = [*literal, *in_read_text(view, description)]
        found += keywords.some_words(view, description)
    elif asks_pixels:
        found = _read_and_meeting(view, affirmed, description, conditions)
        found += keywords.meeting(view, conditions, description)
        found += [Match(match.numbers, 1, Kind.WORD) for match in literal]
    else:
        found = keywords.meeting(view, conditions, None)
        lesser = [*literal, *in_read_text(view, affirmed)]
        found += [Match(match.numbers, AFTER_CONDITIONS, Kind.NAME) for match in lesser]
    tokens = {*keywords.telling_keys(affirmed), *keywords.name_tokens(description)}
    tokens.update(keywords.whole_tokens([typed, text]), *(each.tokens for each in conditions))
    if pages := pages_in(view) if asks_pixels else None:
        found.append(Match(pages.numbers, 0, Kind.PAGE))
    matches = keywords.apart(whole + found)
    return Reading(description, things, asks_pixels, conditions, matches, frozenset(tokens), pages)


def _read_and_meeting(
    view: CatalogView, whole: str, description: str, conditions: list[Condition]
) -> list[Match]:
    """Photos whose read text names the description, and either has or meets the conditions."""
    matches = in_read_text(view, whole)
    for match in in_read_text(view, description):
        meeting = in_all([match.numbers, *(each.sure for each in conditions if each.is_binding)])
        matches.append(replace(match, numbers=meeting))
    return [match for match in matches if match.kind in (Kind.NAME, Kind.NAME_OR_WORD)]


def _read_unwanted(view: CatalogView, thing: str) -> tuple[list[Condition], list[str]]:
    """A person or a place is avoided by the catalogue, and anything else by the pixels."""
    names, rest = take_names(view, as_words(thing), any_word=False)
    if not names or not is_only_filler(rest):
        return [], [without_filler(thing)]
    return [Condition(without(every_photo(view), name.sure)) for name in names], []
