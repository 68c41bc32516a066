"""The one reader of typed dates: "October 2008", "last summer", "past 3 months", "before 2010"."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from dateutil.easter import easter
from dateutil.relativedelta import TH, relativedelta

from mmsearch.catalog.dates import MONTHS, AmbiguousDate, parse_moment

FIRST_YEAR = 1826  # of photography
LONGEST_PHRASE = 80  # characters
EARLIEST, LATEST, DAY = date(FIRST_YEAR - 1, 1, 1), date(9998, 12, 31), timedelta(days=1)


class Period(NamedTuple):
    """Both days count."""

    first: date
    last: date


def _days(first: date, count: int = 1) -> Period:
    return Period(first, first + (count - 1) * DAY)


def _months(year: int, month: int, count: int = 1) -> Period:
    """The month may be under 1 or over 12."""
    first, after = (date(year + m // 12, m % 12 + 1, 1) for m in (month - 1, month - 1 + count))
    return Period(first, after - DAY)


# Seasons are the northern hemisphere's, in whole months, and Thanksgiving is the United States'.
_FIRST_MONTHS = {"winter": 0, "spring": 3, "summer": 6, "autumn": 9, "fall": 9}
_FIRST_MONTHS |= {"early": 1, "mid": 5, "late": 9}
_HOLIDAYS: dict[str, Callable[[int], Period]] = {
    "christmas": lambda year: _days(date(year, 12, 24), 3),
    "christmas eve": lambda year: _days(date(year, 12, 24)),
    "christmas day": lambda year: _days(date(year, 12, 25)),
    "new year": lambda year: _days(date(year - 1, 12, 31), 2),
    "new year day": lambda year: _days(date(year, 1, 1)),
    "new year eve": lambda year: _days(date(year, 12, 31), 2),
    "valentine day": lambda year: _days(date(year, 2, 14)),
    "halloween": lambda year: _days(date(year, 10, 31)),
    "easter": lambda year: _days(easter(year) - 2 * DAY, 4),
    "good friday": lambda year: _days(easter(year) - 2 * DAY),
    "easter sunday": lambda year: _days(easter(year)),
    "easter monday": lambda year: _days(easter(year) + DAY),
    "boxing day": lambda year: _days(date(year, 12, 26)),
    "thanksgiving": lambda year: _days(date(year, 11, 1) + relativedelta(weekday=TH(4)), 2),
}
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_COUNTS = {word: n for n, word in enumerate(f"{_NUMBERS} fifteen".split(), 1)}
_COUNTS |= {"twenty": 20, "thirty": 30, "sixty": 60, "ninety": 90, "a": 1, "couple": 2, "few": 3}
_COUNT, _UNIT = rf"\d{{1,3}}|{'|'.join(_COUNTS)}", "day|week|month|year"
_MONTH, _DAY = "|".join(MONTHS), r"\d\d?"
_TO = r"(?: (?:to|until|till|through|thru) | ?- ?)"

# Other ways to say the same, each rewritten to the one form that is read.
_SAME = [
    (re.compile(pattern, re.ASCII), plain)
    for pattern, plain in {
        r"['\u2019]s\b|['\u2019,]|(?<=\d)(?:st|nd|rd|th)\b|(?<=[a-z])\.| of(?= )": "",
        r"(?<=new year)s|(?<=valentine)s": "",
        r"\bxmas": "christmas",
        r"(christmas|easter|halloween|thanksgiving) (?:weekend|time|night|morning)\b": r"\1",
        r"(easter|halloween|thanksgiving) day\b": r"\1",
        r"^(.+ years? ago) today$|^today (.+ years? ago|last year)$": r"this day \1\2",
        r"\b24 hours\b": "1 day",
        r"\b48 hours\b": "2 days",
        r"\b(?:(?:within|over) )?the (?:last|past)\b|\bprevious(?= \w+ \w+s$)": "past",
        r"\bprevious\b": "last",
        r"\b(?:the|a(?= couple| few)) ": "",
        r"\b(?:this (?:morning|afternoon|evening)|tonight|now)$": "today",
        r"\b(?:last night|yesterday (?:morning|afternoon|evening))$": "yesterday",
        r"^day before yesterday$": "2 days ago",
        r"^(?:(?:older|more) than|over) (.+? \w+?)(?: ago)?(?<!\d)$": r"before \1 ago",
        r"^(?:newer|less) than (.+? \w+?)(?: ago)?(?<!\d)$": r"past \1",
        r"^(?:prior to |(?:earlier|older) than |pre[- ])": "before ",
        r"^(?:(?:later|newer) than |post[- ])": "after ",
        r"^(?:till|up to|up until) ": "until ",
        r"^(?:from )?(.+) (?:onwards?|(?:and|or) (?:later|after|newer))$": r"since \1",
        r"^(.+) (?:and|or) (?:earlier|before|older)$": r"until \1",
        r"^between (.+) and (.+)$": r"\1 to \2",
        rf"^(?:from )?({_DAY}){_TO}({_DAY}) ({_MONTH})\b": r"\1 \3 to \2 \3",
        rf"^(?:from )?({_MONTH}) ({_DAY}){_TO}({_DAY})\b": r"\1 \2 to \1 \3",
        r"^(\d{4}) ([a-z]+)$": r"\2 \1",
    }.items()
]
# Every phrase for a time has one of these words, in lower case.
TIME_WORD = re.compile(
    r".*\d{4}.*|\W?\d0\W?s|last|past|previous|this|ago|since|before|after|until|till|than|today"
    rf"|tonight|yesterday|(?:.*\W)?(?:{_MONTH})\W*",
    re.ASCII,
)


def read_periods(text: str, today: date) -> list[Period]:
    """In order, and empty if the text is no date. A month or a day with no year is every year's."""
    if len(text) > LONGEST_PHRASE:
        return []
    phrase = " ".join(text.lower().replace("\u2013", "-").split())
    for pattern, plain in _SAME:
        phrase = pattern.sub(plain, phrase)
    month = next(name for name, number in MONTHS.items() if number == today.month)
    phrase = re.sub(r"^this day\b", f"{today.day} {month}", phrase)
    phrase = re.sub(r"^this (?:time|month)(?= .*year)", month, phrase)
    if found := re.fullmatch(r"(before|after|since|until) (.+)", phrase):
        if not (periods := _periods(found[2], today)):
            return []
        first, last = max((each for each in periods if each.first <= today), default=periods[0])
        ends = {"before": (EARLIEST, first - DAY), "until": (EARLIEST, last)}
        ends |= {"since": (first, LATEST), "after": (last + DAY, LATEST)}
        return [Period(*ends[found[1]])]
    if phrase in _HOLIDAYS or phrase in _FIRST_MONTHS or phrase in (*_WEEKDAYS, "weekend"):
        return []  # alone, these say what a photo shows
    return list(_periods(phrase, today)) or _range(phrase.removeprefix("from "), today)


def _range(phrase: str, today: date) -> list[Period]:
    """An end that has no year takes the nearest that fits."""
    for joint in re.finditer(_TO, phrase):
        starts = _periods(phrase[: joint.start()], today)
        if starts and (ends := _periods(phrase[joint.end() :], today)):
            latest = {bisect_left(ends, each.first, key=lambda e: e.last): each for each in starts}
            return [Period(s.first, ends[n].last) for n, s in latest.items() if n < len(ends)]
    return []


@lru_cache(maxsize=1024)
def _periods(phrase: str, today: date) -> tuple[Period, ...]:
    with suppress(AmbiguousDate, ValueError, OverflowError):  # such as 31 June
        if period := _recent(phrase, today) or _numeric(phrase, today):
            return (period,)
        found = re.fullmatch(r"(.+?)[ -](\d{4}|(?:last|this) year|\w+ years? ago)", phrase)
        if found and (year := _periods(found[2], today)):
            periods = _in_year(found[1], year[0].first.year)
            december = _in_year("winter", year[0].first.year + 1) * (found[1] == "winter")
            return periods + december  # a year has two winters
    if phrase in _WEEKDAYS or phrase == "weekend":
        weekday, length = (5, 2) if phrase == "weekend" else (_WEEKDAYS.index(phrase), 1)
        latest = today - (today.weekday() - weekday) % 7 * DAY
        return tuple(_days(latest - 7 * back * DAY, length) for back in range(52, -1, -1))
    if not _in_year(phrase, 2000):
        return ()
    every = (each for year in range(1900, today.year + 2) for each in _in_year(phrase, year))
    return tuple(each for each in every if each.first <= today)


def _in_year(name: str, year: int) -> tuple[Period, ...]:
    """A month, a season, a holiday or a day, if that year has it."""
    if name in MONTHS:
        return (_months(year, MONTHS[name]),)
    if name in _FIRST_MONTHS:
        return (_months(year, _FIRST_MONTHS[name], 4 if name in ("early", "mid", "late") else 3),)
    if name in _HOLIDAYS:
        return (_HOLIDAYS[name](year),)
    if re.fullmatch(rf"{_DAY} (?:{_MONTH})|(?:{_MONTH}) {_DAY}", name, re.ASCII):
        day, month = sorted(name.split())
        with suppress(ValueError):
            return (_days(date(year, MONTHS[month], int(day))),)
    return ()


def _numeric(phrase: str, today: date) -> Period | None:
    if found := re.fullmatch(r"(18|19|20)?(\d0)s", phrase, re.ASCII):
        century = found[1] or (20 if 2000 + int(found[2]) <= today.year else 19)
        period = _months(int(f"{century}{found[2]}"), 1, 120)
    elif re.fullmatch(r"(\d\d?[-/.]){0,2}\d{4}|\d{4}([-/.]\d\d?){1,2}", phrase, re.ASCII):
        if (moment := parse_moment(phrase)) is None:
            return None
        day, months = moment.start.date(), {4: 12, 7: 1}.get(moment.length)
        period = _months(day.year, day.month, months) if months else _days(day)
    else:
        return None
    return period if FIRST_YEAR <= period.first.year <= today.year + 1 else None


def _recent(phrase: str, today: date) -> Period | None:
    """The calendar has a "last week", and "past week" or "last 7 days" runs up to today."""
    phrase = {"today": "this day", "yesterday": "last day"}.get(phrase, phrase)
    if found := re.fullmatch(rf"(?:past|last(?= \w+ ))(?: ({_COUNT}))? ({_UNIT})s?", phrase):
        length = {f"{found[2]}s": _count(found[1] or "1")}
        return Period(today - relativedelta(**length), today)
    if found := re.fullmatch(rf"({_COUNT}) (.+?)(?:(?<=s)es|(?<!ma)s)? ago", phrase):
        return _back(found[2], _count(found[1]), today)
    if found := re.fullmatch(r"(last|this past|past|this) (.+)", phrase):
        return _back(found[2], found[1] != "this", today)
    return None


def _count(word: str) -> int:
    return _COUNTS.get(word) or int(word)


def _back(name: str, count: int, today: date) -> Period | None:
    """With a count of 0, the latest that has begun; with 1, the latest that has ended."""
    if name == "day":
        return _days(today - count * DAY)
    if name == "week":
        return _days(today - (today.weekday() + 7 * count) * DAY, 7)
    if name == "month":
        return _months(today.year, today.month - count)
    if name == "year":
        return _months(today.year - count, 1, 12)
    periods = [each for each in _periods(name, today) if not count or each.last < today]
    return periods[-max(count, 1)] if len(periods) > max(count, 2) else None
