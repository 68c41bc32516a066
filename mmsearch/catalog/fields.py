"""Metadata as keys that sort alike in every database, and the photos whose keys match."""

import hashlib
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement

from mmsearch.catalog.database import CHUNK, Database, gather
from mmsearch.catalog.tables import COLUMN_FIELDS, fields, photos
from mmsearch.iteration import chunks

Scalar = str | int | float | bool
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LONGEST_KEY = 256  # bytes; PostgreSQL cannot index much more than 2,000

_COLUMNS = {name: place for place, name in enumerate(COLUMN_FIELDS)}
_pack_float = struct.Struct(">d").pack
_INVERTED = bytes(range(255, -1, -1))


@lru_cache(maxsize=256, typed=True)  # cameras, sizes and names repeat
def key_of(value: Scalar) -> bytes:
    """A tag for the type, then bytes in the order of the values. 4 and 4.0 are one key."""
    if isinstance(value, str):
        text = value.encode(errors="surrogatepass")
        if len(text) > LONGEST_KEY:
            text = text[:LONGEST_KEY] + hashlib.sha256(text).digest()
        return b"s" + text
    if isinstance(value, bool):
        return b"b1" if value else b"b0"
    nearest = value + 0.0  # which also turns -0.0 into 0.0
    packed = _pack_float(nearest)
    key = b"n+" + packed if nearest >= 0 else b"n*" + packed.translate(_INVERTED)
    if abs(nearest) >= 2**53:  # where floats skip whole numbers, the difference follows
        key += (int(value) - int(nearest) + 2**15).to_bytes(2, "big")
    return key


def split_keys(metadata: Mapping[str, Any]) -> tuple[list[bytes | None], set[tuple[bytes, bytes]]]:
    """The keys for the photo's own columns, and (name, key) for the rest: one for each item."""
    columns: list[bytes | None] = [None] * len(_COLUMNS)
    rows = set()
    for name, value in metadata.items():
        if name in _COLUMNS and isinstance(value, Scalar):
            if name == "taken" and isinstance(value, str) and value[10:11] == " ":
                value = f"{value[:10]}T{value[11:]}"
            columns[_COLUMNS[name]] = key_of(value)
            continue
        for item in value if isinstance(value, list) else (value,):
            if item is not None:
                rows.add((key_of(name), key_of(item) if isinstance(item, Scalar) else b"o"))
    return columns, rows


def with_any(database: Database, name: str, values: Sequence[Scalar]) -> np.ndarray:
    found = [
        database.numbers(statement.where(column.in_(keys)))
        for keys in chunks(map(key_of, values), CHUNK)
        for statement, column in _sources(name)
    ]
    return np.concatenate([np.empty(0, np.int64), *found])


def with_field(database: Database, name: str) -> np.ndarray:
    return between(database, name, [(">=", b"")])


def compared(database: Database, name: str, bounds: Sequence[tuple[str, Scalar]]) -> np.ndarray:
    """Only values of a bound's own type compare with it."""
    keys = [(sign, key_of(value)) for sign, value in bounds]
    tags = {key[0] for _, key in keys}
    if len(tags) > 1:
        return np.empty(0, np.int64)
    tag = tags.pop()
    # Only a side that is open gets the type's own limit, or SQLite may seek by the wrong one.
    limits = [(">=", bytes([tag])), ("<", bytes([tag + 1]))]
    sides = {sign[0] for sign, _ in keys}
    return between(database, name, keys + [each for each in limits if each[0][0] not in sides])


def between(database: Database, name: str, bounds: Sequence[tuple[str, bytes]]) -> np.ndarray:
    return np.concatenate(
        [
            database.numbers(statement.where(*(COMPARISONS[s](column, key) for s, key in bounds)))
            for statement, column in _sources(name)
        ]
    )


def _sources(name: str) -> Iterator[tuple[Any, ColumnElement[bytes]]]:
    yield gather(fields.c.photo).where(fields.c.name == key_of(name)), fields.c.value
    if name in _COLUMNS:
        yield gather(photos.c.number), photos.c[name]
