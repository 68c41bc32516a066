"""Know a file again: by its size and time, by a hash of three samples, or by a digest."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

from mmsearch.errors import PhotoError
from mmsearch.photos.formats import is_video
from mmsearch.photos.source import ImageSource, blaming, open_file, open_source

Hash = TypeVar("Hash")
SAMPLE_BYTES = 4096
VIDEO_SAMPLES, VIDEO_SAMPLE_BYTES = 64, 65_536
SIZE_SHIFT, SIZE_MODULUS = 32, 2**31  # so that the hash fits a signed 64-bit column
DIGEST_BYTES = 32


class Fingerprint(NamedTuple):
    quick_hash: int  # the size, above 32 bits of a hash of the start, the middle and the end
    digest: bytes  # SHA-256 of every byte, or of a video's samples; then a sidecar's turn, if any

    @property
    def size(self) -> int:
        """Modulo SIZE_MODULUS."""
        return self.quick_hash >> SIZE_SHIFT

    def turned(self, turn: int | None) -> "Fingerprint":
        """The same bytes have another vector when they are shown another way up."""
        return Fingerprint(
            self.quick_hash, self.digest[:DIGEST_BYTES] + bytes([turn] if turn else [])
        )


class Stamped(Protocol):
    """Any record of a file."""

    @property
    def size(self) -> int: ...

    @property
    def mtime_ns(self) -> int: ...


def same_stamp(one: Stamped, other: Stamped) -> bool:
    return one.size == other.size and one.mtime_ns == other.mtime_ns


def is_unchanged(path: bytes | Path, recorded: Stamped) -> bool:
    """Whether the file is there, with the size and time that were recorded."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    return status.st_size == recorded.size and status.st_mtime_ns == recorded.mtime_ns


def quick_hash(path: Path) -> int:
    """Raises PhotoError."""
    with blaming(path), open_file(path) as file:
        return _quick_hash(file)


def fingerprint(source: ImageSource) -> Fingerprint:
    """Raises PhotoError."""
    if isinstance(source, Path) and is_video(source):
        with blaming(source), open_file(source) as file:
            return Fingerprint(_quick_hash(file), _sampled_digest(file))
    with blaming(source), open_source(source) as file:
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        return Fingerprint(_quick_hash(file), digest)


def or_none(read: Callable[[Path], Hash], key: bytes) -> Hash | None:
    """None for a file that cannot be read. Decoding it will say why."""
    try:
        return read(Path(os.fsdecode(key)))
    except PhotoError:
        return None


def _quick_hash(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    digest = _digest_of(file, (0, size // 2, max(0, size - SAMPLE_BYTES)), SAMPLE_BYTES)
    return size % SIZE_MODULUS << SIZE_SHIFT | int.from_bytes(digest[:4], "big")


def _sampled_digest(file: BinaryIO) -> bytes:
    """Editing a video changes nearly all of its bytes, so gigabytes need not be read."""
    size = file.seek(0, os.SEEK_END)
    step = max(VIDEO_SAMPLE_BYTES, size // VIDEO_SAMPLES)
    starts = [*range(0, size, step), max(0, size - VIDEO_SAMPLE_BYTES)]
    return _digest_of(file, starts, VIDEO_SAMPLE_BYTES)


def _digest_of(file: BinaryIO, starts: Iterable[int], length: int) -> bytes:
    samples = hashlib.sha256()
    for start in starts:
        file.seek(start)
        samples.update(file.read(length))
    return samples.digest()
