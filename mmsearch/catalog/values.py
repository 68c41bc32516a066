"""Users' metadata, checked and made plain."""

import math
import os
from collections.abc import Iterable, Mapping, Set
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from mmsearch.arguments import as_list, warn
from mmsearch.catalog.dates import AmbiguousDate, parse_moment
from mmsearch.catalog.keys import Scalar
from mmsearch.errors import InputError

MAX_NESTING = 32


def check_metadata(given: Any) -> dict[str, Any]:
    """As JSON values. NaN becomes None, which stands for no value."""
    metadata = _check_one(given)
    _warn_of_dates([metadata])
    return metadata


def is_one_row(given: Any) -> bool:
    """A dict, or a pandas Series that is a row of a table and not a column of dicts."""
    if isinstance(given, Mapping):
        return True
    if getattr(given, "ndim", None) != 1 or not hasattr(given, "to_dict"):
        return False
    named = all(isinstance(name, str) for name in given.index)
    return named and not all(each is None or isinstance(each, Mapping) for each in given)


def check_rows(given: Any) -> list[dict[str, Any] | None]:
    """Metadata for each of several photos: a list or a DataFrame. None is none."""
    records = given.to_dict("records") if hasattr(given, "columns") else as_list(given)
    rows = [None if each is None else _check_one(each) for each in records]
    _warn_of_dates(filter(None, rows))
    return rows


def _check_one(given: Any) -> dict[str, Any]:
    if not is_one_row(given):
        raise InputError(f"Metadata is a dict such as {{'album': 'Rome'}}, not {given!r:.80}.")
    return plain(given if isinstance(given, Mapping) else given.to_dict())


def _warn_of_dates(rows: Iterable[dict[str, Any]]) -> None:
    for value in (row.get("taken") for row in rows):
        if isinstance(value, Scalar) and value != "":
            try:
                if parse_moment(value):
                    continue
                reason = f"{value!r:.80} is no date. Give one such as 2024-06-30, or a datetime."
            except AmbiguousDate as error:
                reason = str(error)
            warn(f"A photo's 'taken' is stored as given, but it counts as undated. {reason}")
            return


def plain(value: Any, depth: int = 0) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, np.datetime64 | np.ndarray) and value.dtype.kind == "M":
        value = value.astype("datetime64[s]")
    if hasattr(value, "tolist"):  # NumPy's, torch's and pandas' own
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
        if isinstance(value, list | tuple | Set | range):
            return [plain(item, depth + 1) for item in value]
    raise InputError(
        f"Metadata cannot hold {value!r:.80}. Use text, finite numbers of up to 64 bits, booleans, "
        "dates, and lists or dicts of those, with text for names."
    )
