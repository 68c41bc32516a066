"""Phrases for a stretch of time, such as "October 2008", "last summer" and "before 2010"."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from mmsearch.catalog.dates import MONTHS, AmbiguousDate, parse_period

FIRST_YEAR = 1826  # of photography
YEARS_BACK = 50  # in which a month without a year is looked for
DAY = timedelta(days=1)


class Period(NamedTuple):
    """Both days count."""

    first: date
    last: date


def _months(year: int, month: int, count: int = 1) -> Period:
    """The month may be under 1 or over 12."""
    first, after = (date(year + m // 12, m % 12 + 1, 1) for m in (month - 1, month - 1 + count))
    return Period(first, after - DAY)


def _around(day: date, before: int = 0, after: int = 0) -> Period:
    return Period(day - before * DAY, day + after * DAY)


def _easter(year: int) -> Period:
    from dateutil.easter import easter

    return _around(easter(year), 2, 1)


def _thanksgiving(year: int) -> Period:
    """As in the United States: the fourth Thursday of November."""
    return _around(date(year, 11, 22 + (3 - date(year, 11, 22).weekday()) % 7), 0, 1)


# What comes once a year. Seasons are the northern hemisphere's, in whole months.
_YEARLY: dict[str, Callable[[int], Period]] = {
    "spring": lambda year: _months(year, 3, 3),
    "summer": lambda year: _months(year, 6, 3),
    "autumn": lambda year: _months(year, 9, 3),
    "fall": lambda year: _months(year, 9, 3),
    "winter": lambda year: _months(year, 0, 3),
    "christmas": lambda year: _around(date(year, 12, 25), 1, 1),
    "xmas": lambda year: _around(date(year, 12, 25), 1, 1),
    "christmas eve": lambda year: _around(date(year, 12, 24)),
    "christmas day": lambda year: _around(date(year, 12, 25)),
    "new year": lambda year: _around(date(year, 1, 1), 1),
    "new year day": lambda year: _around(date(year, 1, 1)),
    "new year eve": lambda year: _around(date(year, 12, 31), 0, 1),
    "valentine day": lambda year: _around(date(year, 2, 14)),
    "halloween": lambda year: _around(date(year, 10, 31)),
    "easter": _easter,
    "thanksgiving": _thanksgiving,
}
_UNIT = "day|week|month|year"
_RANGE = re.compile(
    r"between (.+) and (.+)|(.+) (?:to|until|through) (.+)|(\d{4}) ?[-\u2013] ?(\d{4})"
)
_CALENDAR_WORD = re.compile(rf"\d[\d./-]*|\d\d?(?:st|nd|rd|th)|of|{'|'.join(MONTHS)}", re.ASCII)
# A phrase for a time has one of these words.
TIME_WORD = re.compile(rf".*\d{{4}}.*|last|this|ago|today|yesterday|{'|'.join(MONTHS)}", re.ASCII)


def read_periods(phrase: str, today: date) -> list[Period]:
    """Empty if the phrase, in lower case and without punctuation, is not a time."""
    if phrase in MONTHS:
        return [_months(today.year - back, MONTHS[phrase]) for back in range(YEARS_BACK)]
    if found := re.fullmatch(r"(before|after|since|until) (.+)", phrase):
        if (period := _period(found[2], today)) is None:
            return []
        earliest, latest = date(FIRST_YEAR - 1, 1, 1), date(9998, 12, 31)
        ends = {
            "before": (earliest, period.first - DAY),
            "until": (earliest, period.last),
            "since": (period.first, latest),
            "after": (period.last + DAY, latest),
        }
        return [Period(*ends[found[1]])]
    if found := _RANGE.fullmatch(phrase):
        start, end = (_period(each, today) for each in found.groups() if each)
        return [Period(start.first, end.last)] if start and end and start <= end else []
    if (period := _period(phrase, today)) is None:
        return []
    if re.fullmatch(r"winter( of)? \d{4}", phrase):  # either of the year's two
        return [period, _months(period.last.year, 12, 3)]
    return [period]


def _period(phrase: str, today: date) -> Period | None:
    phrase = phrase.removeprefix("the ").replace("new years", "new year")
    if phrase in ("today", "yesterday"):
        return _ago("day", phrase == "yesterday", today)
    if found := re.fullmatch(rf"(an?|\d\d?) ({_UNIT})s? ago", phrase, re.ASCII):
        return _ago(found[2], int(found[1]) if found[1].isdigit() else 1, today)
    if found := re.fullmatch("(last|this) (.+)", phrase):
        return _recent(found[1] == "last", found[2], today)
    years = [int(each) for each in re.findall(r"\d{4,}", phrase, re.ASCII)]
    if len(years) != 1 or not FIRST_YEAR <= (year := years[0]) <= today.year + 1:
        return None
    if phrase == f"{year}s" and year % 10 == 0:
        return _months(year, 1, 120)
    if yearly := _YEARLY.get(re.sub(rf"( of)? {year}$", "", phrase)):
        return yearly(year)
    return _by_calendar(phrase) if all(map(_CALENDAR_WORD.fullmatch, phrase.split())) else None


def _by_calendar(phrase: str) -> Period | None:
    try:
        start = parse_period(phrase)
    except AmbiguousDate:  # a query is not worth refusing; `taken=` names the ambiguity
        return None
    if start is None or phrase.startswith("of ") or phrase.endswith(" of"):
        return None
    year, *rest = map(int, start[:10].split("-"))
    if len(rest) == 2:
        return _around(date(year, *rest))
    return _months(year, *rest) if rest else _months(year, 1, 12)


def _ago(unit: str, count: int, today: date) -> Period:
    if unit == "day":
        return _around(today - count * DAY)
    if unit == "week":
        return _around(today - (today.weekday() + 7 * count) * DAY, 0, 6)
    if unit == "month":
        return _months(today.year, today.month - count)
    return _months(today.year - count, 1, 12)


def _recent(is_over: bool, name: str, today: date) -> Period | None:
    """The last one is the latest that has ended, and this one is the latest that has begun."""
    if name in ("week", "month", "year"):
        return _ago(name, is_over, today)
    if name not in _YEARLY and name not in MONTHS:
        return None
    yearly = _YEARLY.get(name) or (lambda year: _months(year, MONTHS[name]))
    periods = map(yearly, range(today.year + 1, today.year - 3, -1))
    return next(each for each in periods if (each.last < today if is_over else each.first <= today))
