"""Dates as files and their names spell them."""

import re
from datetime import datetime

_STAMP = re.compile(r"\s*(\d{4})(?:\D?(\d\d)(?:\D?(\d\d)(?:[T ]+(\d\d):?(\d\d)(?::?(\d\d))?)?)?)?")


def parse_time(value: str) -> datetime | None:
    """From EXIF's, XMP's or IPTC's spelling. The zone is dropped; unset clocks give zeros."""
    parts = _STAMP.match(value)
    if not parts or int(parts[1]) < 1800:
        return None
    year, month, day = (int(part or 1) for part in parts.groups()[:3])
    hour, minute, second = (int(part or 0) for part in parts.groups()[3:])
    try:
        return datetime(year, month, day, hour % 24, minute, min(second, 59))
    except ValueError:
        return None


def is_same_moment(one: datetime, other: datetime) -> bool:
    """Whether two clocks could have shown these at once, each in its own time zone."""
    seconds = abs((one - other).total_seconds())
    return seconds <= 26 * 3600 and (seconds + 30) % 900 <= 60
