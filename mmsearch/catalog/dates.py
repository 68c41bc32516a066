"""One date or time, in any spelling. Stored keys depend on how it is read."""

import re
from datetime import date, datetime
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from mmsearch.errors import InputError

_NAMES = "january february march april may june july august september october november december"
MONTHS = {word: n for n, name in enumerate(_NAMES.split(), 1) for word in (name, name[:3])}
MONTHS["sept"] = 9

# How long the ISO text is when it has the year, the month, and so on to the microsecond.
_LENGTHS = (4, 7, 10, 13, 16, 19, 26)
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.:](\d\d?)(?:[-/.:](\d\d?)"
    r"(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d)(?:\.(\d+))?)?)? ?(Z|[-+]\d\d(?::?\d\d)?)?)?)?)?",
    re.ASCII,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)", re.ASCII)
_EXIF_DAY = re.compile(r"^(\d{4}):(\d\d):(\d\d)")


class AmbiguousDate(InputError):
    """The day and the month could be either way round."""


class Moment(NamedTuple):
    """A year, a month, a day or a time, by its start."""

    start: datetime  # with a zone if one was given
    length: int  # of the ISO text that was given

    @property
    def clock(self) -> str:
        """What a local clock showed, to the precision given: 2024-06, or 2024-06-30T14:03."""
        return self.start.isoformat(timespec="microseconds")[: self.length]

    @property
    def end(self) -> datetime:
        """The start of the next year, month, day or second."""
        step: Any = {f"{(*_PARTS, 'microsecond')[_LENGTHS.index(self.length)]}s": 1}
        return self.start + relativedelta(**step)


def parse_moment(given: Any) -> Moment | None:
    """None unless it is a date with a year of four digits. Raises AmbiguousDate."""
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    try:
        if found := _YEAR_FIRST.fullmatch(text):
            return _year_first(*found.groups())
        return _free(text) if len(text) < 80 else None
    except AmbiguousDate:
        raise
    except (ValueError, OverflowError):
        return None


def _year_first(*groups: str | None) -> Moment:
    *parts, fraction, zone = groups
    numbers: list[Any] = [int(part) for part in parts if part is not None]
    if fraction:
        numbers.append(int(fraction[:6].ljust(6, "0")))
    tzinfo = datetime.fromisoformat(f"2000-01-01T00:00{zone}").tzinfo if zone else None
    start = datetime(*numbers, *[1] * (3 - len(numbers))).replace(tzinfo=tzinfo)
    return Moment(start, _LENGTHS[len(numbers) - 1])


def _free(text: str) -> Moment | None:
    from dateutil import parser

    if found := _YEAR_LAST.match(text):
        text = _day_of(*found.groups()).isoformat() + text[found.end() :]
    # dateutil would read GMT+2 as POSIX does, two hours behind, and 2024:06:30 as a time.
    text = _EXIF_DAY.sub(r"\1-\2-\3", re.sub(r"(GMT|UTC)(?=[-+])", "", text))
    # What was not given comes from the default, so it differs between these two readings.
    first, second = (
        parser.parse(text, default=default, tzinfos=lambda _, offset: offset)
        for default in (datetime(1904, 1, 1), datetime(1908, 3, 28, 1, 1, 1))
    )
    given = [getattr(first, part) == getattr(second, part) for part in _PARTS]
    count = sum(given)
    if not count or not all(given[:count]) or f"{first.year:04}" not in text:
        return None
    return Moment(first, _LENGTHS[count - 1 + bool(first.microsecond)])


def _day_of(first: str, separator: str, second: str, year: str) -> date:
    day, month = int(first), int(second)
    if separator == "." or day > 12 or day == month:  # with dots, the day comes first everywhere
        return date(int(year), month, day)
    if month > 12:
        return date(int(year), day, month)
    readings = date(int(year), month, day), date(int(year), day, month)
    raise AmbiguousDate(
        f"{separator.join([first, second, year])} is ambiguous: it can be "
        + " or ".join(f"{each.day} {_NAMES.split()[each.month - 1].title()}" for each in readings)
        + f". Put the year first, as in {readings[0]} or {readings[1]}."
    )
