"""Know a file by its content: quickly by a probe, and for certain by a digest."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mmsearch.photos.source import blaming, open_source

SAMPLE_BYTES = 4096
SIZE_SHIFT = 32


class Fingerprint(NamedTuple):
    probe: int  # the size, above 32 bits of a hash of the start, the middle and the end
    digest: bytes  # SHA-256 of every byte


def probe(path: Path) -> int:
    """Raises PhotoError."""
    with blaming(path), open_source(path) as file:
        return _probe(file)


def fingerprint(path: Path) -> Fingerprint:
    """Raises PhotoError."""
    with blaming(path), open_source(path) as file:
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        return Fingerprint(_probe(file), digest)


def _probe(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    samples = hashlib.sha256()
    for start in (0, size // 2, max(0, size - SAMPLE_BYTES)):
        file.seek(start)
        samples.update(file.read(SAMPLE_BYTES))
    return size << SIZE_SHIFT | int.from_bytes(samples.digest()[:4], "big")
