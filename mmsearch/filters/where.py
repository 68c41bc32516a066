"""`where=`: from conditions on fields to the photos that pass, and to doubts about them."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from mmsearch.arguments import warn
from mmsearch.catalog import fields, keys, photos
from mmsearch.catalog.database import CHUNK, joined
from mmsearch.catalog.dates import AmbiguousDate
from mmsearch.catalog.keys import Scalar
from mmsearch.catalog.values import is_one_row, plain
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters import dates
from mmsearch.filters.sets import every_photo, in_all, without
from mmsearch.index.part_ids import distinct
from mmsearch.runtime.iteration import chunks

EQUAL, UNEQUAL = ("==", "in"), ("!=", "not in")
OPERATORS = (*EQUAL, *UNEQUAL, *fields.COMPARISONS, "contains")
TYPES = {keys.NUMBER: "numbers", keys.TEXT: "text", keys.BOOLEAN: "true or false"}


@dataclass(frozen=True)
class FieldTest:
    """One field, tested against some values: each with its sign if they are compared."""

    name: str
    signs: tuple[str, ...]
    values: list[Any]


@dataclass(frozen=True)
class Doubt:
    """Why a condition probably does not say what was meant."""

    message: str
    is_likely: bool = True  # or else it is too slight for a warning, and only `remove` heeds it


def parse_where(where: Any) -> list[list[FieldTest]]:
    """Alternatives, each of which is conditions that must all hold."""
    alternatives = where if isinstance(where, list | tuple) else [where]
    if not all(map(is_one_row, alternatives)):
        raise InputError(
            f"where= takes a dict such as {{'album': 'Rome'}}, or a list of dicts of which any "
            f"may hold, not {where!r:.80}."
        )
    for name, wanted in (item for each in alternatives for item in each.items()):
        if isinstance(wanted, tuple) and len(wanted) == 2 and all(map(_is_number, plain(wanted))):
            low, high = plain(wanted)
            warn(
                f"where= takes the pair for {name!r} as {low} or {high}. For all between them, "
                f"write {{'>=': {low}, '<=': {high}}}; for just those two, a list."
            )
    return [
        [test for item in plain(dict(each)).items() for test in _tests(*item)]
        for each in alternatives
    ]


def passing(view: CatalogView, where: list[list[FieldTest]], doubts: list[Doubt]) -> np.ndarray:
    """In order. Adds to `doubts`."""
    found = [
        in_all(_meeting(view, each, doubts) for each in group) if group else every_photo(view)
        for group in where
    ]
    return found[0] if len(found) == 1 else distinct(joined(found))


def unknown_field(view: CatalogView, name: str) -> tuple[str, bool]:
    """A message that no photo has it, and whether another's name is close."""
    known = {each.casefold(): each for each in fields.names(view.database)}
    if close := get_close_matches(name.casefold(), known, 1):
        return f"No photo has the field {name!r}. Did you mean {known[close[0]]!r}?", True
    listed = f" They have {', '.join(sorted(known.values())[:20])}." if known else ""
    return f"No photo has the field {name!r}.{listed}", False


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _tests(name: str, wanted: Any) -> Iterator[FieldTest]:
    tests = wanted if isinstance(wanted, dict) else {"==": wanted}
    if not tests or not tests.keys() <= set(OPERATORS):
        raise InputError(
            f"where= compares {name!r} with one or more of {', '.join(OPERATORS)}, "
            f"as in {{'>=': 4}}, not with {wanted!r:.80}."
        )
    for sign, given in tests.items():
        comparing = sign in fields.COMPARISONS
        values = given if isinstance(given, list) and not comparing else [given]
        optional = sign in EQUAL + UNEQUAL
        if not all(isinstance(v, Scalar) or (v is None and optional) for v in values):
            raise InputError(
                f"where= cannot test {name!r} {sign} {given!r:.80}. Use text or numbers."
            )
        if not comparing:
            yield FieldTest(name, (sign,), values)
        elif name == "taken":
            dates.range_between({sign: given}, "The field 'taken'")  # refuses what is no date
    if bounds := {sign: given for sign, given in tests.items() if sign in fields.COMPARISONS}:
        yield FieldTest(name, tuple(bounds), list(bounds.values()))


def _meeting(view: CatalogView, test: FieldTest, doubts: list[Doubt]) -> np.ndarray:
    database, name, sign = view.database, test.name, test.signs[0]
    values = [each for each in test.values if each is not None]
    bounds = dict(zip(test.signs, values, strict=True)) if sign in fields.COMPARISONS else {}
    is_date = bool(values) and dates.holds_dates(view, name, list(bounds.values()))
    if sign == "contains":
        found = _containing(view, name, values)
    elif is_date and bounds:
        found = dates.dated_in(view, name, [dates.range_between(bounds, f"The field {name!r}")])
    elif is_date:
        found = _on_dates(view, name, values)
    elif not bounds:
        found = fields.with_any(database, name, values)
    else:
        ends = [(sign, keys.field_key(name, value)) for sign, value in bounds.items()]
        found = fields.compared(database, name, ends)
    if not len(found) and view.revision.photo_count and not is_date:
        doubts += _doubts(view, test, values)
    elif not len(found) and is_date and sign in UNEQUAL and dates.holds_words(view, name):
        doubts.append(Doubt(f"No photo has {values[0]!r:.80} in {name!r}, so all pass.", False))
    if (sign in UNEQUAL and not test.values) or (sign == "contains" and "" in values):
        doubts.append(Doubt(f"An empty value for {name!r} {sign} passes every photo.", False))
    if None in test.values:
        found = joined([found, without(every_photo(view), fields.with_field(database, name))])
    return without(every_photo(view), found) if sign in UNEQUAL else distinct(found)


def _on_dates(view: CatalogView, name: str, values: list[Scalar]) -> np.ndarray:
    """Each value is a period, unless it is one of the words that the field holds beside dates."""
    found, ranges, has_words = [], [], dates.holds_words(view, name)
    for value in values:
        try:
            periods, refusal = dates.ranges_of(value), dates.no_date(f"The field {name!r}", value)
        except AmbiguousDate as error:
            periods, refusal = [], error
        if (has_words or not periods) and len(
            same := fields.with_any(view.database, name, [value])
        ):
            found.append(same)
        elif periods or has_words:
            ranges += periods
        else:
            raise refusal
    return joined([*found, dates.dated_in(view, name, ranges)])


def _containing(view: CatalogView, name: str, values: list[Scalar]) -> np.ndarray:
    """Text is found within a text, whatever its case. Anything else must be an item of a list."""
    wanted = [_folded(each) for each in values if isinstance(each, str)]

    def has(text: Any) -> bool:
        return isinstance(text, str) and any(map(_folded(text).__contains__, wanted))

    found, cut = [], []
    for text, number in fields.texts(view.database, name) if wanted else ():
        if len(text) > keys.LONGEST_KEY or text[4:5] == b"-":  # the key is cut short, or a date's
            cut.append(number)
        elif has(text.decode(errors="replace")):
            found.append(number)
    for chunk in chunks(cut, CHUNK):
        for photo in photos.by_number(view.database, chunk).values():
            value = photo.metadata.get(name)
            found += [photo.number] * any(map(has, value if isinstance(value, list) else [value]))
    others = [each for each in values if not isinstance(each, str)]
    return joined([np.array(found, np.int64), fields.with_any(view.database, name, others)])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _doubts(view: CatalogView, test: FieldTest, values: list[Scalar]) -> list[Doubt]:
    """About a test that no value met. Refuses a bound that cannot be compared with its field."""
    database, name, sign = view.database, test.name, test.signs[0]
    if not fields.has_values(database, name):
        message, is_close = unknown_field(view, name)
        return [Doubt(message, is_close or bool(values))]  # None may well ask for a new field
    examples = {keys.key_of(value)[:1]: value for value in values}
    foreign = [tag for tag in examples if not fields.has_values(database, name, tag)]
    # A list may offer 123 and "123", of which one is enough.
    if not foreign or (len(foreign) < len(examples) and len(test.signs) == 1):
        return _misspelt(view, name, examples.get(keys.TEXT)) if sign in UNEQUAL else []
    held = [kind for tag, kind in TYPES.items() if fields.has_values(database, name, tag)]
    message = (
        f"The field {name!r} holds {' and '.join(held) or 'values of another kind'}, and "
        f"{examples[foreign[0]]!r:.80} matches only {TYPES[foreign[0]]}. Give a value of the "
        "field's type."
    )
    if sign in fields.COMPARISONS:
        raise InputError(message)
    return [Doubt(message)]


def _misspelt(view: CatalogView, name: str, spared: Any) -> list[Doubt]:
    """A slip in the value of `!=` lets every photo pass."""
    if not isinstance(spared, str):
        return []
    starts = ("", spared[:1].lower(), spared[:1].upper(), spared[:3], spared[:3].title())
    known = {_folded(each): each for each in fields.texts_from(view.database, name, starts, 200)}
    close = get_close_matches(_folded(spared), known, 1, 0.75)
    hint = f" Did you mean {known[close[0]]!r}?" if close else ""
    message = f"No photo has {spared!r:.80} in {name!r}, so every photo passes.{hint}"
    return [Doubt(message, False)] if close or not spared else []
