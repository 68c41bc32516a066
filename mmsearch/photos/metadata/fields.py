"""The fields in EXIF, IPTC and makers' notes, and one spelling for each field's value.

Each reader, here and elsewhere, yields (field, value), its best first.
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, Base

from mmsearch.photos.metadata.blocks import Blocks
from mmsearch.photos.metadata.containers import Tags, number, text
from mmsearch.photos.metadata.dates import SOURCES, parse_free_time, parse_time, parse_utc

Fields = Iterable[tuple[str, Any]]
MAX_TEXT_CHARACTERS = 2_000
MAX_KEYWORDS = 500
_CIFF_TIME, _CIFF_CAMERA = 0x180E, 0x080A


def exif_shot(blocks: Blocks) -> Fields:
    """What the camera wrote."""
    main, shot, gps = blocks.main, blocks.shot, blocks.gps
    yield "taken", text(shot.get(Base.DateTimeOriginal) or main.get(Base.DateTimeOriginal))
    yield "camera", (text(main.get(Base.Make)), text(main.get(Base.Model)))
    yield "digitised", text(shot.get(Base.DateTimeDigitized))
    latitude = degrees(gps.get(GPS.GPSLatitude), text(gps.get(GPS.GPSLatitudeRef)))
    longitude = degrees(gps.get(GPS.GPSLongitude), text(gps.get(GPS.GPSLongitudeRef)))
    yield "place", (latitude, longitude)
    yield "created", blocks.created
    yield "modified", text(main.get(Base.DateTime))
    clock = "".join(f"{int(part):02}" for part in gps.get(GPS.GPSTimeStamp, ()))
    yield "gps_time", f"{text(gps.get(GPS.GPSDateStamp))} {clock}"


def exif_notes(blocks: Blocks) -> Fields:
    """What a person wrote, mostly through Windows Explorer."""
    main = blocks.main
    yield "title", _windows_text(main, Base.XPTitle)
    yield "keywords", _windows_text(main, Base.XPKeywords).split(";")
    yield "rating", number(main, Base.Rating)
    description, model = text(main.get(Base.ImageDescription)), text(main.get(Base.Model))
    if description != model and not re.search(r"DIGITAL CAMERA|SONY DSC|DCIM[\\/\d]", description):
        yield "description", description


def iptc_fields(blocks: Blocks) -> Fields:
    records: dict[int, list[str]] = {}
    data, offset = blocks.iptc, 0
    while data[offset : offset + 1] == b"\x1c" and offset + 5 <= len(data):
        record, dataset, length = struct.unpack_from(">xBBH", data, offset)
        offset += 5 + length
        if record == 2:
            records.setdefault(dataset, []).append(text(data[offset - length : offset]))
    first = {dataset: values[0] for dataset, values in records.items()}
    yield "title", first.get(5) or first.get(105)
    yield "description", first.get(120)
    yield "keywords", records.get(25)
    yield from (("city", first.get(90)), ("region", first.get(95)), ("country", first.get(101)))
    yield "taken", f"{first.get(55, '')} {first.get(60, '')}"


def _windows_text(tags: Tags, tag: int) -> str:
    value = tags.get(tag)
    return value.decode("utf-16-le", errors="ignore") if isinstance(value, bytes) else ""


def degrees(parts: object, side: str) -> float | None:
    if not isinstance(parts, tuple) or not parts:
        return None
    angle = sum(part / 60**place for place, part in enumerate(parts[:3]))
    return -abs(angle) if side.upper().startswith(("S", "W")) else angle


def maker_fields(image: Image.Image, blocks: Blocks) -> Fields:
    """Of trail cameras, and of cameras older than EXIF."""
    note = blocks.shot.get(Base.MakerNote)
    if isinstance(note, bytes) and note.startswith(b"\x01\xf1"):  # Reconyx HyperFire
        second, minute, hour, month, day, year = struct.unpack_from("<6H", note, 22)
        yield "taken", datetime(year, month, day, hour, minute, second).isoformat()
    for marker, segment in getattr(image, "applist", ()):
        if marker == "APP12" and (found := re.search(rb"TimeDate=(\d+)", segment)):  # Olympus, Agfa
            yield "taken", _clock(int(found[1]))
        elif segment.startswith(b"II") and segment[6:14] == b"HEAPJPGM":  # Canon's CIFF
            for tag, value in _ciff(segment[int.from_bytes(segment[2:6], "little") :]):
                if tag == _CIFF_TIME:
                    yield "taken", _clock(int.from_bytes(value[:4], "little"))
                elif tag == _CIFF_CAMERA:
                    yield "camera", tuple(value.decode("latin-1").split("\0")[:2])


def _ciff(heap: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record of a heap, whose last four bytes point to its table."""
    table = int.from_bytes(heap[-4:], "little")
    (count,) = struct.unpack_from("<H", heap, table)
    for tag, size, offset in struct.iter_unpack("<HLL", heap[table + 2 :][: 10 * count]):
        if tag >> 11 not in (5, 6):
            yield tag, heap[offset : offset + size]
        elif offset + size <= table:  # a heap within this one, clear of those before it
            yield from _ciff(heap[offset : offset + size])
            heap = bytes(offset + size) + heap[offset + size :]


def _clock(seconds: int) -> str:
    """The camera's local time, which it counts as if it were UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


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
