"""Values of metadata as keys: byte strings that sort as the values do, in every database.

A key starts with a tag for its type. Dates and times are text in one spelling. A time with a zone
has two keys: its instant in UTC, which ends in ZONED, and what the local clock showed.
"""

import hashlib
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from mmsearch.catalog.dates import AmbiguousDate, parse_moment
from mmsearch.catalog.tables import COLUMN_FIELDS

Scalar = str | int | float | bool
BOOLEAN, NUMBER, OTHER, TEXT = b"b", b"n", b"o", b"s"
NO_DATE = b"u"  # text in `taken` that is no date, and so lies in no period
ZONED, ZONED_AT = b"\xff", 28  # a byte that UTF-8 never has, and its place, counted from 1
LONGEST_KEY = 256  # bytes; PostgreSQL cannot index much more than 2,000

_COLUMNS = {name: place for place, name in enumerate(COLUMN_FIELDS)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?")
_pack_float = struct.Struct(">d").pack
_INVERTED = bytes(range(255, -1, -1))


class Key(NamedTuple):
    sortable: bytes
    clock: bytes | None = None  # only for a time with a zone


KeyRange = tuple[Key, Key]  # the first counts, and the second does not


@lru_cache(maxsize=256, typed=True)  # cameras and sizes repeat
def field_key(name: str, value: Scalar) -> Key:
    """4 and 4.0 are one key. `taken` may be spelt in many ways, and other dates as ISO has it."""
    if isinstance(value, str) and _ISO.fullmatch(value):
        with suppress(ValueError, OverflowError):
            return _time_key(datetime.fromisoformat(value))
    if name == "taken":
        with suppress(AmbiguousDate, OverflowError):
            if moment := parse_moment(value):
                is_day = moment.length >= len("2024-06-30")
                return _time_key(moment.start) if is_day else Key(text_key(moment.clock))
        if isinstance(value, str):
            return Key(NO_DATE + text_key(value)[1:])
    return Key(key_of(value))


def boundary_key(time: datetime) -> Key:
    """Above the keys of all earlier times, and no higher than that of the year that starts then."""

    def shortest(time: datetime) -> bytes:
        text = time.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
        return text_key(text.removesuffix("-01").removesuffix("-01"))

    if time.tzinfo is None:
        return Key(shortest(time))
    return Key(shortest(time.astimezone(UTC)), shortest(time))


def key_of(value: Scalar) -> bytes:
    """With no regard to dates."""
    if isinstance(value, str):
        return text_key(value)
    if isinstance(value, bool):
        return BOOLEAN + (b"1" if value else b"0")
    nearest = value + 0.0  # which also turns -0.0 into 0.0
    packed = _pack_float(nearest)
    key = NUMBER + (b"+" + packed if nearest >= 0 else b"*" + packed.translate(_INVERTED))
    if abs(nearest) >= 2**53:  # where floats skip whole numbers, the difference follows
        key += (int(value) - int(nearest) + 2**15).to_bytes(2, "big")
    return key


def text_key(value: str) -> bytes:
    text = value.encode(errors="surrogatepass")
    if len(text) > LONGEST_KEY:
        text = text[:LONGEST_KEY] + hashlib.sha256(text).digest()
    return TEXT + text


def clock_name(name: str) -> bytes:
    """The name under which a field's times with zones have their local clocks."""
    return b"c" + text_key(name)


def split_keys(metadata: Mapping[str, Any]) -> tuple[list[bytes | None], set[tuple[bytes, bytes]]]:
    """The keys for the photo's own columns, and (name, key) for the rest: one for each item."""
    columns: list[bytes | None] = [None] * len(_COLUMNS)
    rows = set()
    for name, value in metadata.items():
        for item in value if isinstance(value, list) else (value,):
            if not isinstance(item, Scalar):
                if item is not None:
                    rows.add((text_key(name), OTHER))
                continue
            key, clock = field_key(name, item)
            if name in _COLUMNS and item is value and (name != "taken" or key[:1] == TEXT):
                columns[_COLUMNS[name]] = key
            else:
                rows.add((text_key(name), key))
            if clock:
                rows.add((clock_name(name), clock))
    return columns, rows


def _time_key(time: datetime) -> Key:
    if time.tzinfo is None:
        return Key(text_key(time.isoformat()))
    instant = time.astimezone(UTC).isoformat(timespec="microseconds")[: ZONED_AT - 2]
    return Key(text_key(instant) + ZONED, text_key(time.replace(tzinfo=None).isoformat()))
