"""Users' metadata, checked and made plain."""

import math
import os
import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from mmsearch.errors import InputError

MAX_NESTING = 32
_MOMENT = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d)?)?)?)?)?", re.ASCII)


def check_metadata(given: Any) -> dict[str, Any]:
    """As JSON values. NaN becomes None, which stands for no value."""
    if not isinstance(given, Mapping):
        raise InputError(f"Metadata is a dict such as {{'album': 'Rome'}}, not {given!r:.80}.")
    return plain(given)


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int) and value.bit_length() <= 64:
        return value
    if isinstance(value, float | Decimal) and not math.isinf(value):
        return None if math.isnan(value) else float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own NaNs
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, os.PathLike | UUID):
        return str(value)
    if depth < MAX_NESTING:
        if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            return {name: plain(item, depth + 1) for name, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset | range):
            return [plain(item, depth + 1) for item in value]
    raise InputError(
        f"Metadata cannot hold {value!r:.80}. Use text, finite numbers of up to 64 bits, booleans, "
        "dates, and lists or dicts of those, with text for names."
    )


def as_moment(given: Any) -> str | None:
    """The start of 2024-06-30T14:03:59, as much of it as was given; None if it is no date."""
    if isinstance(given, date):
        given = given.isoformat()[:19]
    text = str(given).strip().replace(" ", "T")
    if not _MOMENT.fullmatch(text):
        return None
    try:
        datetime.fromisoformat(text + "0001-01-01T00:00:00"[len(text) :])
    except ValueError:
        return None
    return text
