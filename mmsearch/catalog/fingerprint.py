"""Know a file by its content: quickly by a hash of three samples, and for certain by a digest."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mmsearch.photos.source import ImageSource, blaming, open_source

SAMPLE_BYTES = 4096
SIZE_SHIFT = 32
DIGEST_BYTES = 32


class Fingerprint(NamedTuple):
    quick_hash: int  # the size, above 32 bits of a hash of the start, the middle and the end
    digest: bytes  # SHA-256 of every byte, and then the turn, if a sidecar turns the photo

    def turned(self, turn: int | None) -> "Fingerprint":
        """The same bytes have another vector when they are shown another way up."""
        return Fingerprint(
            self.quick_hash, self.digest[:DIGEST_BYTES] + bytes([turn] if turn else [])
        )


def quick_hash(path: Path) -> int:
    """Raises PhotoError."""
    with blaming(path), open_source(path) as file:
        return _quick_hash(file)


def fingerprint(source: ImageSource) -> Fingerprint:
    """Raises PhotoError."""
    with blaming(source), open_source(source) as file:
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        return Fingerprint(_quick_hash(file), digest)


def _quick_hash(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    samples = hashlib.sha256()
    for start in (0, size // 2, max(0, size - SAMPLE_BYTES)):
        file.seek(start)
        samples.update(file.read(SAMPLE_BYTES))
    return size << SIZE_SHIFT | int.from_bytes(samples.digest()[:4], "big")
