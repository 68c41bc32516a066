"""The fields inside a video: in FFmpeg's tags, and in the notes that FFmpeg passes over."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mmsearch.photos.metadata.containers import boxes
from mmsearch.photos.metadata.fields import Fields
from mmsearch.photos.videos.reading import Video, played_size

_APPLE = "com.apple.quicktime."
_ISO_6709 = re.compile(r"([-+]\d\d?(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)(?![\d.])")
_NOTE_BYTES = 2_000_000


def tag_fields(video: Video) -> Fields:
    """Its best value of each field comes first."""
    tags = {name.lower().removeprefix(_APPLE): text for name, text in video.tags().items()}
    for name in ("creationdate", "date_recorded", "date"):
        if len(date := tags.get(name, "")) > 4:  # a year alone is that of a film's release
            yield "utc" if date.endswith("Z") else "taken", date
    if not (date := tags.get("creation_time", "")).startswith(("1904-01-01", "1970-01-01")):
        is_utc = date.endswith("Z") and "GoPro" not in video.stream.metadata.get("handler_name", "")
        yield "header" if is_utc else "clock", date
    if zone := re.fullmatch(
        r"([-+])(\d\d):?(\d\d)", tags.get("com.samsung.android.utc_offset", "")
    ):
        yield "zone", int(f"{zone[1]}60") * (60 * int(zone[2]) + int(zone[3]))
    if spot := _ISO_6709.match(tags.get("location.iso6709") or tags.get("location", "")):
        yield "place", spot.groups()
    for names in (("make", "model"), ("com.android.manufacturer", "com.android.model")):
        yield "camera", tuple(tags.get(name, "") for name in names)
    for field in ("title", "description"):
        yield field, tags.get(field)
    yield "keywords", re.split("[,;]", tags.get("keywords") or tags.get("wm/category", ""))
    yield "rating", tags.get("rating.user")
    yield "live_photo", tags.get("content.identifier")
    yield "duration", video.stated_duration or video.duration()
    yield "size", played_size(video.frame_at(0), video.stream.sample_aspect_ratio)


def camcorder_fields(video: Video, path: str) -> Fields:
    """AVCHD has its local time before each keyframe, and JVC's and Canon's MOD in a file beside."""
    keyframe = video.first_packet().replace(b"\0\0\3", b"\0\0")
    if found := re.search(rb"MDPM.(?:.{5})*?\x18.(...)\x19(....)", keyframe[:4096], re.DOTALL):
        yield "taken", (found[1] + found[2]).hex()
    for suffix in (".MOI", ".moi") if path.lower().endswith((".mod", ".tod")) else ():
        with suppress(FileNotFoundError), open(Path(path).with_suffix(suffix), "rb") as file:
            *minute, milliseconds = struct.unpack(">6xH4BH", file.read(14))
            yield "taken", "{}-{}-{} {:02}:{:02}:{:02}".format(*minute, milliseconds // 1000)


def read_notes(stream: BinaryIO) -> bytes:
    """The parts of a file in which makers and editors put XMP, EXIF and their own records."""
    size = stream.seek(0, 2)
    spans = [(0, _NOTE_BYTES), (max(size - _NOTE_BYTES, _NOTE_BYTES), size)]
    if top := list(boxes(stream, 0, size)):
        inner = [box for kind, *span in top if kind == b"moov" for box in boxes(stream, *span)]
        spans = [(a, b) for kind, a, b in top + inner if kind in (b"uuid", b"udta", b"meta")][:16]
    notes = b""
    for start, end in spans:
        stream.seek(start)
        notes += stream.read(max(0, min(end - start, _NOTE_BYTES)))
    return notes


def note_fields(notes: bytes) -> Fields:
    """Sony's time of filming, and what Windows Explorer writes."""
    if found := re.search(rb'<CreationDate value="([^"]+)"', notes):
        yield "taken", found[1].decode()
    yield "keywords", [each.decode("utf-16-le").strip("\0") for each in _xtra(notes, b"Category")]
    for value in _xtra(notes, b"SharedUserRating"):  # 1, 25, 50, 75 or 99
        yield "rating", (int.from_bytes(value, "little") + 37) // 25 if any(value) else None


def _xtra(notes: bytes, name: bytes) -> Iterator[bytes]:
    """The name is followed by a count, and each value has its length and its type before it."""
    record = notes.partition(b"Xtra")[2].partition(b"WM/" + name)[2]
    offset = 4
    for _ in range(min(int.from_bytes(record[:4]), 1000)):
        length = int.from_bytes(record[offset : offset + 4])
        yield record[offset + 6 : offset + length]
        offset += length
