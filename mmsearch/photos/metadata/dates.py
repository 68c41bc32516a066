"""When a photo or a video was taken: the spellings of dates, and which source counts."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from mmsearch.photos.formats import folded

# The best first, with whether it is in UTC.
SOURCES = {
    "corrected": False,  # in an XMP sidecar, or in Apple Photos
    "listed": True,  # by Google Takeout, or in an export from iCloud
    "taken": False,  # as the file itself states it
    "utc": True,  # the same, in a video that states it so
    "digitised": False,
    "created": False,  # a PNG's
    "name": False,
    "pixel_name": True,
    "header": True,  # a video's, which every export sets anew
    "clock": False,  # the same, from a GoPro or in an AVI
    "gps_time": True,
    "modified": False,  # EXIF's DateTime, which every editor sets anew
}
_FURTHEST_ZONE = timedelta(hours=14, minutes=5)  # from UTC, with a little for a clock that is off
_YEARS = range(1800, 2100)  # anything else is an unset clock, or a number taken for a date
_STAMP = re.compile(
    r"\s*(\d{4})(?:(\d\d)(\d\d)?|\D(\d\d?)(?:\D(\d\d?))?)?"
    r"(?:[T ]*(\d\d):?(\d\d)(?::?(\d\d))?| (\d):(\d\d)(?::(\d\d))?)?(?!\d)"
)

# Ids in which digits may spell a date by chance: UUIDs, hashes, and the names from Flickr and Meta.
_ID = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?<![a-z])(?=\d*[a-f])[\da-f]{12,}"
    r"|\d+_[\da-f]{10}(?!\d)|\d+_\d+_\d+_[no]\b"
)
_DAY = re.compile(
    r"(?<!\d)(?P<year>(19|20)\d\d)([-_. ])(?P<month>\d\d)\3(?P<day>\d\d)(?!\d)"
    r"|(?<!\d)(?P<compact>(199|20\d)\d{5})(?=(\d{6})?(?!\d))"
    r"|(?<=[a-z]{3})(?P<burst>20\d{6})(?=\d{9}(?!\d))"  # then the time, to the millisecond
    r"|(?<=@)(?P<telegram>\d\d-\d\d-20\d\d)"
)
_CLOCK = re.compile(
    r"(?:[-_ t]|\s\w{1,4}\.?\s|\sa las?\s)?"  # "at", in any language
    r"(?:(\d\d)(\d\d)(\d\d)(?:\d{3})?|(\d\d?)[-_.h](\d\d)[-_.m](\d\d))(?!\d)\s?([ap]\.?\s?m\b)?"
)


def best_time(
    found: Mapping[str, Any], to_local: Callable[[datetime], datetime]
) -> datetime | None:
    """The first of SOURCES. A later one that agrees with it may add its zone or its time of day."""
    sources = [source for source in SOURCES if source in found]
    if not sources:
        return None
    best, exact = found[sources[0]], [s for s in sources if found[s].time() != datetime.min.time()]
    if sources[0] not in (*exact, "listed", "header"):  # it is only a day
        times = (to_local(found[s]) if SOURCES[s] else found[s] for s in exact)
        return next((time for time in times if time.date() == best.date()), best)
    if not SOURCES[sources[0]]:
        return best
    clocks = (found[source] for source in exact if not SOURCES[source])
    return next((c for c in clocks if abs(c - best) <= _FURTHEST_ZONE), None) or to_local(best)


def is_same_moment(one: datetime, other: datetime) -> bool:
    """Whether two clocks could have shown these at once, each in its own time zone."""
    seconds = abs((one - other).total_seconds())
    return seconds <= 26 * 3600 and (seconds + 30) % 900 <= 60


def parse_time(value: str) -> datetime | None:
    """From EXIF's, XMP's or IPTC's spelling. The zone is dropped; unset clocks give zeros."""
    found = _STAMP.match(value)
    if not found:
        return None
    year, month, day = (int(part) for part in [*filter(None, found.groups()[:5]), 1, 1][:3])
    hour, minute, second = (int(part) for part in [*filter(None, found.groups()[5:]), 0, 0, 0][:3])
    return _valid(year, month, day, hour % 24, minute, min(second, 59))


def parse_free_time(value: str) -> datetime | None:
    """Also "Sun, 14 Mar 2021 10:15:00 GMT" and the like, but not the ambiguous 03/04/2021."""
    if not re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", value):
        return parse_time(value)
    from dateutil import parser

    time = parser.parse(value.replace(",", ", "), default=datetime.min, ignoretz=True)
    return time if time.year in _YEARS else None


def parse_utc(value: str | float) -> datetime | None:
    """From text, or from the seconds since 1970."""
    if isinstance(value, str):
        return parse_free_time(value)
    return _valid(*(datetime(1970, 1, 1) + timedelta(seconds=value)).timetuple()[:6])


def time_in_name(name: str) -> datetime | None:
    """The date that a phone, a messenger or a screenshot tool put in a file's name."""
    name = _ID.sub("#", folded(name))
    for found in _DAY.finditer(name):
        if digits := found["compact"] or found["burst"]:
            parts = [digits[:4], digits[4:6], digits[6:]]
        else:
            parts = found["telegram"].split("-")[::-1] if found["telegram"] else []
        day = [int(part) for part in parts or found.group("year", "month", "day")]
        rest = name[found.end() :]
        time = _valid(*day, *clock) if (clock := _clock(rest)) else None
        if time is None and not rest[:1].isdigit():
            time = _valid(*day)
        if time and time < datetime.now() + timedelta(days=2):
            return time
    return None


def _clock(text: str) -> tuple[int, int, int] | None:
    found = _CLOCK.match(text)
    if not found:
        return None
    hour, minute, second = map(int, filter(None, found.groups()[:6]))
    if found[7] and hour <= 12:
        hour = hour % 12 + (12 if found[7][0] == "p" else 0)
    return hour, minute, second


def _valid(*parts: int) -> datetime | None:
    try:
        return datetime(*parts) if parts[0] in _YEARS else None  # type: ignore[arg-type]
    except ValueError:
        return None
