"""One spelling for each field's value, whichever block or sidecar it came from."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from mmsearch.photos.metadata.dates import SOURCES, parse_free_time, parse_time, parse_utc

MAX_TEXT_CHARACTERS = 2_000
MAX_KEYWORDS = 500


def tidy(field: str, value: Any) -> Any:
    """None for a value that is empty or makes no sense."""
    try:
        return None if value is None else _TIDY[field](value)
    except (ValueError, TypeError, OverflowError):
        return None


def _text(value: str) -> str | None:
    plain = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", value).split())
    return plain[:MAX_TEXT_CHARACTERS] or None


def _texts(values: list[object]) -> list[str] | None:
    texts = (_text(value) for value in values if isinstance(value, str))
    return list(dict.fromkeys(filter(None, texts)))[:MAX_KEYWORDS] or None


def _camera(value: tuple[str, str]) -> str | None:
    """The make is said once: NIKON CORPORATION and NIKON D90 give NIKON D90."""
    make, model = value
    make = re.split(r"(?i),? (?:corp|co\b|company|imaging|optical|electric|techwin|inc)", make)[0]
    named = any(word in model.lower() for word in make.lower().split())
    return _text(model if named else f"{make} {model}")


def _place(value: tuple[float, float]) -> tuple[float, float] | None:
    latitude, longitude = map(float, value)
    if latitude == longitude == 0:  # a receiver without a fix, and Google's "no place"
        return None
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return (round(latitude, 7), round(longitude, 7)) if on_earth else None


def _rating(value: str | float) -> int | None:
    """Stars from 0 to 5, and -1 for a rejected photo."""
    stars = round(float(value))
    return stars if -1 <= stars <= 5 else None


_TIDY: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(SOURCES, parse_time),
    **dict.fromkeys(("title", "description", "city", "region", "country", "live_photo"), _text),
    **dict.fromkeys(("areas", "keywords", "people", "google_people"), _texts),
    "created": parse_free_time,
    "listed": parse_utc,
    "zone": lambda seconds: timedelta(seconds=seconds) if abs(seconds) < 86_400 else None,
    "camera": _camera,
    "place": _place,
    "rating": _rating,
    "orientation": lambda value: int(value) if 1 <= int(value) <= 8 else None,
    **dict.fromkeys(("size", "stored_size"), lambda size: tuple(map(int, size))),
    "duration": lambda seconds: round(float(seconds), 3),
}
