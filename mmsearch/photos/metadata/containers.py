"""The structures in which files keep their metadata: TIFF directories, PNG chunks and boxes."""

import io
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from mmsearch.photos.source import as_text

Tags = dict[int, Any]  # text and undefined values are bytes, numbers are tuples

_CODES = {3: "H", 4: "L", 5: "LL", 8: "h", 9: "l", 10: "ll", 11: "f", 12: "d", 13: "L", 16: "Q"}
_BYTE_TYPES = (1, 2, 6, 7)
_PACKETS = (700, 33723)  # XMP and IPTC: bytes, whatever type the writer claims
_MAX_TAGS = 512
_MAX_NUMBERS = 64
_MAX_BYTES = 4_000_000
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_METADATA = (0xE1, 0xE2, 0xED)  # EXIF and XMP, colour profile, IPTC


class Exif:
    """The main directory of a TIFF structure, and the way to those that it points to.

    Pillow's reader warns about every flaw and refuses RAW headers. This drops only the flawed tag.
    """

    def __init__(self, data: bytes | BinaryIO) -> None:
        if isinstance(data, bytes):
            data = io.BytesIO(data.removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0"))
        self._stream = data
        header = self._read(0, 16).ljust(16, b"\0")
        self._order = "<" if header.startswith(b"II") else ">"
        self._big = header[:4] in (b"II+\0", b"MM\0+")
        (first,) = struct.unpack_from(self._order + ("8xQ" if self._big else "4xL"), header)
        self.main = self._directory(first) if header[:2] in (b"II", b"MM") else {}

    def children(self, tag: int) -> list[Tags]:
        offsets = self.main.get(tag, ())
        return [self._directory(offset) for offset in offsets[:8] if isinstance(offset, int)]

    def child(self, tag: int) -> Tags:
        return next(iter(self.children(tag)), {})

    def _read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < 1 << 40:
            return b""
        self._stream.seek(offset)
        return self._stream.read(size)

    def _directory(self, offset: int) -> Tags:
        counter = struct.Struct(self._order + ("Q" if self._big else "H"))
        entry = struct.Struct(self._order + ("HHQ8s" if self._big else "HHL4s"))
        table = self._read(offset, counter.size + _MAX_TAGS * entry.size)
        if offset == 0 or len(table) < counter.size:
            return {}
        starts = range(counter.size, len(table) - entry.size + 1, entry.size)
        entries = (entry.unpack_from(table, at) for at in starts[: counter.unpack_from(table)[0]])
        tags: Tags = {}
        budget = _MAX_BYTES
        for tag, kind, count, field in entries:
            is_bytes = kind in _BYTE_TYPES or tag in _PACKETS
            if not is_bytes and (kind not in _CODES or count > _MAX_NUMBERS):
                continue
            size = count * struct.calcsize("<" + _CODES.get(kind, "B"))
            if not 0 < size <= budget:
                continue
            budget -= size
            where = int.from_bytes(field, "little" if self._order == "<" else "big")
            data = field[:size] if size <= len(field) else self._read(where, size)
            if len(data) == size:
                tags[tag] = data if is_bytes else self._numbers(data, _CODES[kind], count)
        return tags

    def _numbers(self, data: bytes, code: str, count: int) -> tuple[float, ...]:
        numbers = struct.unpack(self._order + code * count, data)
        if len(code) == 1:
            return numbers
        # Cameras write 0/0 for "no seconds".
        fractions = zip(numbers[::2], numbers[1::2], strict=True)
        return tuple(above / below if below else 0.0 for above, below in fractions)


def number(tags: Tags, tag: int, default: int | None = None) -> Any:
    """A tag's first number."""
    value = tags.get(tag)
    return value[0] if isinstance(value, tuple) else default


def text(value: object) -> str:
    """EXIF is meant to be ASCII. In practice it is UTF-8, or else Windows' Latin."""
    return as_text(value.partition(b"\0")[0].strip()) if isinstance(value, bytes) else ""


def png_chunks(stream: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """(kind, offset, length) of each chunk, with the stream at the chunk's data."""
    offset = 8
    stream.seek(offset)
    while len(header := stream.read(8)) == 8 and header[4:].isalpha():
        length, kind = struct.unpack(">L4s", header)
        yield kind, offset, length
        offset += length + 12
        stream.seek(offset)


def boxes(stream: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The kind, and the start and end of the contents, of each box of an MP4, MOV or JPEG XL."""
    while stream.seek(start) + 8 <= end and re.match(rb"(?s).{4}[\w ]{4}", head := stream.read(16)):
        size, header = int.from_bytes(head[:4]) or end - start, 8
        if size == 1:
            size, header = int.from_bytes(head[8:]), 16
        if not header <= size <= end - start:
            return
        yield head[4:8], start + header, start + size
        start += size


def without_metadata(stream: BinaryIO) -> bytes | None:
    """The file with only its pixels, or None for other formats."""
    stream.seek(0)
    head = stream.read(8)
    stream.seek(0)
    if head.startswith(b"\xff\xd8"):
        return _bare_jpeg(stream)
    if head.startswith(b"\x89PNG"):
        data = stream.read()
        kept = [chunk for chunk in png_chunks(stream) if chunk[0] in _PNG_PIXEL_CHUNKS]
        return head + b"".join(data[offset : offset + length + 12] for _, offset, length in kept)
    if head.endswith(b"ftyp"):
        # Decoders pass over items of a type that they do not know.
        return stream.read().replace(b"\0\0Exif", b"\0\0skip", 1)
    return None


def _bare_jpeg(stream: BinaryIO) -> bytes:
    kept = [stream.read(2)]
    while len(header := stream.read(4)) == 4 and header[0] == 0xFF and header[1] != 0xDA:
        body = stream.read(max(int.from_bytes(header[2:]) - 2, 0))
        if header[1] not in _JPEG_METADATA:
            kept += [header, body]
    return b"".join([*kept, header, stream.read()])
