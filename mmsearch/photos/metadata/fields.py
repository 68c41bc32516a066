"""The fields in EXIF, IPTC and makers' notes. Each reader yields (field, value), its best first."""

import re
import struct
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, Base

from mmsearch.photos.metadata.blocks import Blocks
from mmsearch.photos.metadata.exif import Tags, number, text

Fields = Iterable[tuple[str, Any]]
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
