"""The photos whose fields have given values, and photos in the order of a field."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Select, and_, func, or_, select, union_all

from mmsearch.catalog import keys
from mmsearch.catalog.database import Database, gather, joined
from mmsearch.catalog.keys import Key, KeyRange, Scalar, field_key, text_key
from mmsearch.catalog.tables import COLUMN_FIELDS, fields, photos
from mmsearch.runtime.iteration import chunks

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MOST_NAMES = 1000
RANGES_AT_ONCE = 150

Column = ColumnElement[Any]
Test = Callable[[Column, list[bytes]], ColumnElement[bool]]


def with_any(database: Database, name: str, values: Sequence[Scalar]) -> np.ndarray:
    wanted = [field_key(name, value) for value in values]
    kinds = [key for key in wanted if key.clock], [key for key in wanted if not key.clock]
    return joined(
        _passing(database, name, chunk, lambda column, values: column.in_(values))
        for kind in kinds
        for chunk in chunks(kind, database.most_values())
    )


def with_field(database: Database, name: str) -> np.ndarray:
    return joined(
        database.numbers(gather(photo).where(value >= b"", *own))
        for photo, value, own in _sources(name)
    )


def compared(database: Database, name: str, bounds: Sequence[tuple[str, Key]]) -> np.ndarray:
    """Only values of a bound's own type compare with it."""
    tags = {key.sortable[0] for _, key in bounds}
    if len(tags) > 1:
        return joined([])
    tag = tags.pop()
    # Only a side that is open gets the type's own limit, or SQLite may seek by the wrong one.
    limits = [(">=", Key(bytes([tag]))), ("<", Key(bytes([tag + 1])))]
    sides = {sign[0] for sign, _ in bounds}
    signs, ends = zip(*bounds, *(each for each in limits if each[0][0] not in sides), strict=True)

    def test(column: Column, values: list[bytes]) -> ColumnElement[bool]:
        return and_(*(COMPARISONS[s](column, end) for s, end in zip(signs, values, strict=True)))

    return _passing(database, name, ends, test)


def within(database: Database, name: str, ranges: Sequence[KeyRange]) -> np.ndarray:
    """The photos whose date lies in one of these. A stored year or month must lie wholly so."""

    def test(column: Column, ends: list[bytes]) -> ColumnElement[bool]:
        return or_(
            *(
                and_(column >= start, column < end, column != end[:5], column != end[:8])
                for start, end in zip(ends[::2], ends[1::2], strict=True)
            )
        )

    zoned = [each for each in ranges if each[0].clock or each[1].clock]
    local = [each for each in ranges if not (each[0].clock or each[1].clock)]
    return joined(
        _passing(database, name, [end for each in chunk for end in each], test)
        for kind in (zoned, local)
        for chunk in chunks(kind, RANGES_AT_ONCE)
    )


def undated(database: Database) -> np.ndarray:
    """The photos whose `taken` is absent, or no date."""
    numbers = database.numbers(gather(photos.c.number).where(photos.c.taken.is_(None)))
    in_lists = gather(fields.c.photo).where(
        fields.c.name == text_key("taken"), _tagged(fields.c.value, keys.TEXT)
    )
    return np.setdiff1d(numbers, database.numbers(in_lists), assume_unique=True)


def texts(database: Database, name: str, *, dates: bool = True) -> Iterator[tuple[bytes, int]]:
    """Each text of a field, as its key has it, with its photo. ISO dates are texts too."""
    for photo, value, own in _sources(name):
        marks = {6: b"-", 9: b"-", 12: b"T"}
        is_date = and_(*(func.substr(value, at, 1) == mark for at, mark in marks.items()))
        wanted = [value >= keys.TEXT, *own, *([] if dates else [~is_date])]
        yield from database.rows(select(func.substr(value, 2), photo).where(*wanted))


def texts_from(database: Database, name: str, starts: Iterable[str], count: int) -> set[str]:
    """A sample of a field's texts: the first `count` that follow each start."""
    return {
        key[1:].decode(errors="replace")
        for _, value, own in _sources(name)
        for start in starts
        for (key,) in database.rows(
            select(value).where(value >= text_key(start), *own).order_by(value).limit(count)
        )
    }


def has_values(database: Database, name: str, tag: bytes | None = None) -> bool:
    """Whether any photo has this field, or a value of this type in it."""
    return any(
        database.rows(select(photo).where(_tagged(value, tag), *own).limit(1))
        for photo, value, own in _sources(name)
    )


def names(database: Database) -> list[str]:
    """The fields that photos have."""
    found, last = [name for name in COLUMN_FIELDS if has_values(database, name)], keys.TEXT
    while len(found) < MOST_NAMES:  # from one to the next, as DISTINCT would read every row
        after = select(fields.c.name).where(fields.c.name > last).order_by(fields.c.name)
        if not (rows := database.rows(after.limit(1))):
            break
        last = rows[0].name
        found.append(last[1:].decode(errors="replace"))
    return found


def is_sortable(key: bytes) -> bool:
    return key != keys.OTHER and key < keys.NO_DATE


def in_order(database: Database, name: str, descending: bool, limit: int) -> np.ndarray:
    """The photos of the first `limit` values. One with a list comes once for each item."""
    listed = union_all(
        *(
            select(value.label("value"), photo.label("photo")).where(
                value >= b"", value < keys.NO_DATE, value != keys.OTHER, *own
            )
            for photo, value, own in _sources(name)
        )
    )
    value, photo = listed.selected_columns
    first = listed.order_by(value.desc() if descending else value, photo).limit(limit).subquery()
    return database.numbers(gather(first.c.photo))


def _sources(name: str) -> Iterator[tuple[Column, Column, list[ColumnElement[bool]]]]:
    """Where a field is kept: the columns of the photo and of the value, and which rows."""
    if name in COLUMN_FIELDS:
        yield photos.c.number, photos.c[name], []
    yield fields.c.photo, fields.c.value, [fields.c.name == text_key(name)]


def _tagged(value: Column, tag: bytes | None) -> ColumnElement[bool]:
    return and_(value >= tag, value < bytes([tag[0] + 1])) if tag else value >= b""


def _passing(database: Database, name: str, wanted: Sequence[Key], test: Test) -> np.ndarray:
    """Two times with zones compare as instants. If either has none, their clocks compare."""
    clocks = [key.clock or key.sortable for key in wanted]
    local = gather(fields.c.photo).where(fields.c.name == keys.clock_name(name))
    has_zones = any(key[:1] == keys.TEXT for key in clocks) and database.rows(
        local.with_only_columns(fields.c.photo).limit(1)
    )
    by_instant = any(key.clock for key in wanted)

    def statements() -> Iterable[Select[Any]]:
        for photo, value, own in _sources(name):
            rows, mark = gather(photo).where(*own), func.substr(value, keys.ZONED_AT, 1)
            yield rows.where(test(value, clocks), *([mark != keys.ZONED] if has_zones else []))
            if has_zones and by_instant:
                yield rows.where(test(value, [key.sortable for key in wanted]), mark == keys.ZONED)
        if has_zones and not by_instant:
            yield local.where(test(fields.c.value, clocks))

    return joined(map(database.numbers, statements()))
