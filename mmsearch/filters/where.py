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
from mmsearch.catalog.dates import parse_moment
from mmsearch.catalog.keys import Key, Scalar
from mmsearch.catalog.values import is_one_row, plain
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.sets import distinct, every_photo, in_all, without
from mmsearch.runtime.iteration import chunks

EQUAL, UNEQUAL = ("==", "in"), ("!=", "not in")
OPERATORS = (*EQUAL, *UNEQUAL, *fields.COMPARISONS, "contains")
TYPES = {keys.NUMBER: "numbers", keys.TEXT: "text", keys.BOOLEAN: "true or false"}


@dataclass(frozen=True)
class Condition:
    """One field, tested against some values: each with its sign if they are compared."""

    name: str
    signs: tuple[str, ...]
    values: list[Any]


@dataclass(frozen=True)
class Doubt:
    """Why a condition probably does not say what was meant."""

    message: str
    is_likely: bool = True


def parse_where(where: Any) -> list[list[Condition]]:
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
        [condition for item in plain(dict(each)).items() for condition in _conditions(*item)]
        for each in alternatives
    ]


def passing(view: CatalogView, where: list[list[Condition]], doubts: list[Doubt]) -> np.ndarray:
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


def _conditions(name: str, wanted: Any) -> Iterator[Condition]:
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
            yield Condition(name, (sign,), values)
        elif name == "taken":
            parse_moment(given)  # refuses an ambiguous one
    if bounds := {sign: given for sign, given in tests.items() if sign in fields.COMPARISONS}:
        yield Condition(name, tuple(bounds), list(bounds.values()))


def _meeting(view: CatalogView, condition: Condition, doubts: list[Doubt]) -> np.ndarray:
    database, name, sign = view.database, condition.name, condition.signs[0]
    values = [each for each in condition.values if each is not None]
    if sign in fields.COMPARISONS:
        bounds = zip(condition.signs, (_bound(name, value) for value in values), strict=True)
        found = fields.compared(database, name, list(bounds))
    elif sign == "contains":
        found = _containing(view, name, values)
    else:
        found = fields.with_any(database, name, values)
    if not len(found) and view.revision.photo_count:
        doubts += _doubts(view, condition, values)
    if None in condition.values:
        found = joined([found, without(every_photo(view), fields.with_field(database, name))])
    return without(every_photo(view), found) if sign in UNEQUAL else distinct(found)


def _bound(name: str, value: Scalar) -> Key:
    key = keys.field_key(name, value)
    return Key(keys.key_of(value)) if key.sortable.startswith(keys.NO_DATE) else key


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


def _doubts(view: CatalogView, condition: Condition, values: list[Scalar]) -> list[Doubt]:
    database, name = view.database, condition.name
    if not fields.has_values(database, name):
        message, is_close = unknown_field(view, name)
        return [Doubt(message, is_close or bool(values))]  # None may well ask for a new field
    examples = {_bound(name, value).sortable[:1]: value for value in values}
    foreign = [tag for tag in examples if not fields.has_values(database, name, tag)]
    # A list may offer 123 and "123", of which one is enough.
    if not foreign or (len(foreign) < len(examples) and len(condition.signs) == 1):
        return []
    held = [kind for tag, kind in TYPES.items() if fields.has_values(database, name, tag)]
    return [
        Doubt(
            f"The field {name!r} holds {' and '.join(held) or 'values of another kind'}, and "
            f"{examples[foreign[0]]!r:.80} matches only {TYPES[foreign[0]]}. Give a value of the "
            "field's type."
        )
    ]
