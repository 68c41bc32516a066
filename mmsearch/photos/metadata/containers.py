"""Where files keep their metadata, for when a decoder passes over it or cannot get past it."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_METADATA = (0xE1, 0xE2, 0xED)  # EXIF and XMP, colour profile, IPTC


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
