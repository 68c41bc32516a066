"""Dates that cameras keep outside EXIF's own tags: trail cameras, and cameras older than EXIF."""

import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime

from PIL import Image
from PIL.ExifTags import Base

from mmsearch.photos.metadata.blocks import Blocks
from mmsearch.photos.metadata.fields import Fields

_CIFF_TIME, _CIFF_CAMERA = 0x180E, 0x080A


def maker_fields(image: Image.Image, blocks: Blocks) -> Fields:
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
