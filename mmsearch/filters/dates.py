"""Conditions on dates. A date is a period, as precise as it was typed, in every field."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import numpy as np

from mmsearch.catalog import fields
from mmsearch.catalog.database import joined
from mmsearch.catalog.dates import AmbiguousDate, parse_moment
from mmsearch.catalog.keys import TEXT, Key, KeyRange, boundary_key, field_key
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.periods import DAY, Period, read_periods
from mmsearch.filters.sets import without

ALL_TIME = Key(TEXT + b"0"), Key(TEXT + b":")  # the character after 9
SAMPLED = 8
_STORED = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_YEAR = re.compile(r"(?<!\d)(18|19|20|21)\d\d(\d{4})?(?!\d)")


def ranges_of(given: Any) -> list[KeyRange]:
    """Empty if it is no date. Raises AmbiguousDate."""
    with suppress(OverflowError):
        if moment := parse_moment(given):
            end = ALL_TIME[1] if moment.start.year == date.max.year else boundary_key(moment.end)
            return [(boundary_key(moment.start), end)]
    return list(map(as_range, read_periods(given, date.today()))) if isinstance(given, str) else []


def as_range(period: Period) -> KeyRange:
    start, end = (datetime.combine(day, time()) for day in (period.first, period.last + DAY))
    return boundary_key(start), boundary_key(end)


def range_between(bounds: Mapping[str, Any], subject: str) -> KeyRange:
    """What all of these comparisons leave: "<= 2019" has all of 2019, and "< 2019" none of it."""
    starts, ends = [ALL_TIME[0]], [ALL_TIME[1]]
    for sign, given in bounds.items():
        if len(ranges := ranges_of(given)) != 1:
            raise no_date(subject, given, "could be in several years" if ranges else "is no date")
        (starts if sign[0] == ">" else ends).append(ranges[0][sign in (">", "<=")])
    return max(starts, key=lambda key: key.sortable), min(ends, key=lambda key: key.sortable)


def no_date(subject: str, given: Any, flaw: str = "is no date") -> InputError:
    return InputError(
        f"{subject} takes dates, and {given!r:.80} {flaw}. Give one such as '2024-06-30', "
        "'June 2024' or 'last year'."
    )


def holds_dates(view: CatalogView, name: str, bounds: list[Any]) -> bool:
    """`taken`, and a user's field with ISO dates in it, or mostly with dates in other spellings.

    Texts such as "2019" may be codes. They are years where a bound is more than digits.
    """

    def judge() -> tuple[bool, bool]:
        sample = fields.texts_from(view.database, name, ("0", "18", "20", "A"), SAMPLED)
        dates = list(filter(_is_spelt_date, sample))
        days = [text for text in dates if len(text) > len("2019")]
        is_iso = any(map(_STORED.match, sample))
        return is_iso or 2 * len(days) > len(sample), 2 * len(dates) > len(sample)

    if name == "taken":
        return True
    has_dates, has_years = view.remembered(("holds dates", name), judge)
    return has_dates or (has_years and not all(str(each).isdigit() for each in bounds))


def holds_words(view: CatalogView, name: str) -> bool:
    """Whether a field with dates also holds other text, as one of albums' titles may."""
    return bool(_unindexed(view, name)[1])


def dated_in(view: CatalogView, name: str, ranges: list[KeyRange]) -> np.ndarray:
    spelt, words = _unindexed(view, name)
    local = [[end.clock or end.sortable for end in each] for each in ranges]
    found = [
        number
        for key, number in spelt
        if any(start <= key < end and key not in (end[:5], end[:8]) for start, end in local)
    ]
    unindexed = np.array([number for _, number in spelt] + words, np.int64)
    indexed = without(fields.within(view.database, name, ranges), unindexed)
    return joined([indexed, np.array(found, np.int64)])


def _unindexed(view: CatalogView, name: str) -> tuple[list[tuple[bytes, int]], list[int]]:
    """Only ISO dates sort as dates in a user's field. These are its other dates, and its words."""

    def read() -> tuple[list[tuple[bytes, int]], list[int]]:
        spelt, words = [], []
        for stored, number in fields.texts(view.database, name, dates=False):
            text = stored.decode(errors="replace")
            if _YEAR.search(text) and (key := field_key("taken", text)).sortable[:1] == TEXT:
                spelt.append((key.clock or key.sortable, number))
            else:
                words.append(number)
        return spelt, words

    return ([], []) if name == "taken" else view.remembered(("unindexed", name), read)


def _is_spelt_date(text: str) -> bool:
    try:
        return bool(_YEAR.search(text) and parse_moment(text))
    except AmbiguousDate:
        return True
