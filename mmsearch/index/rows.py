"""What a snapshot holds of each photo, in memory or read from its files as needed."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.runtime import forks

BATCH = 8192
ERASED = "erased.i64"  # the ids whose rows have been overwritten with zeros; it only grows


class DamagedSnapshot(Exception):
    """Never reaches the user: the snapshot in `folder` is set aside and made again."""

    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(f"{folder}: {cause}")
        self.folder = folder


def erased_ids(folder: Path) -> np.ndarray:
    try:
        logged = (folder / ERASED).read_bytes()
    except FileNotFoundError:
        logged = b""
    return np.frombuffer(logged, np.int64, len(logged) // 8)


def erased_count(folder: Path) -> int:
    try:
        return (folder / ERASED).stat().st_size // 8
    except OSError:
        return 0


def as_records(rows: np.ndarray) -> np.ndarray:
    """Each row's bytes as whole words, and then its checksum."""
    raw = np.ascontiguousarray(rows).view(np.uint8)
    records = np.pad(raw, ((0, 0), (0, 4 + -raw.shape[1] % 4))).view(np.uint32)
    records[:, -1] = _checksums(records)
    return records


def _checksums(records: np.ndarray) -> np.ndarray:
    """Cheap enough to check at every read. A record of zeros fails it."""
    return ~records[:, :-1].sum(axis=1, dtype=np.uint32)


class OpenFile:
    """It reads and does not map. Mapped pages would count as resident memory, gigabytes after some
    hundred queries, and a mapped file that is truncated kills the process.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.open("rb", buffering=0)
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
        """uint8 [records, size]: from each start, so many records of `size` bytes."""
        records = np.empty((lengths.sum(), size), np.uint8)
        into, ends = records.reshape(-1).data, size * np.cumsum(lengths)
        pieces = (into[first:end] for first, end in pairwise([0, *ends.tolist()]))
        try:
            read = self._fill(zip(pieces, (size * starts).tolist(), strict=True))
        except OSError as error:
            raise DamagedSnapshot(self.path.parent, error) from error
        if read != records.nbytes:
            raise DamagedSnapshot(self.path.parent, f"{self.path.name} is cut short")
        return records

    def _fill(self, pieces: Iterable[tuple[memoryview, int]]) -> int:
        if hasattr(os, "preadv"):  # shares no position with other threads or forked processes
            descriptor = self._file.fileno()
            return sum(os.preadv(descriptor, [piece], offset) for piece, offset in pieces)
        with self._seeking:
            read = 0
            for piece, offset in pieces:
                self._file.seek(offset)
                read += self._file.readinto(piece)
            return read


class RowFile:
    """A file of `as_records`, indexed like an array by a slice or an array of rows."""

    def __init__(self, path: Path, ids: np.ndarray, width: int, dtype: Any) -> None:
        self.shape = (len(ids), width)
        self._file, self._ids, self._dtype = OpenFile(path), ids, dtype
        self._size = as_records(np.zeros((1, width), dtype)).nbytes

    def __getitem__(self, chosen: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(*chosen.indices(len(self._ids))) if isinstance(chosen, slice) else chosen
        firsts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (rows % BATCH == 0))
        records = self._file.read(rows[firsts], np.diff(firsts, append=len(rows)), self._size)
        words, path = records.view(np.uint32), self._file.path
        if (wrong := _checksums(words) != words[:, -1]).any():
            if not np.isin(self._ids[rows[wrong]], erased_ids(path.parent)).all():
                raise DamagedSnapshot(path.parent, f"{path.name} has changed")
            records[wrong] = 0
        return records.view(self._dtype)[:, : self.shape[1]]


@dataclass(frozen=True)
class Rows:
    """Vectors with their ids, which ascend, their biases, and the regions of those with any."""

    ids: np.ndarray
    vectors: np.ndarray | RowFile
    biases: np.ndarray
    has_regions: np.ndarray
    regions: np.ndarray | RowFile

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dimension(self) -> int:
        return self.vectors.shape[1]

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `ids` are here, as a mask, and the rows of those."""
        rows = np.searchsorted(self.ids, ids)
        present = rows < len(self)
        present[present] = self.ids[rows[present]] == ids[present]
        return present, rows[present]

    def regions_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `rows` have regions, as a mask, and the regions of those."""
        has = self.has_regions[rows]
        return has, self.regions[self._places_of_regions[rows[has]]]

    @forks.cached_property
    def _places_of_regions(self) -> np.ndarray:
        return np.cumsum(self.has_regions) - 1

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.ids[rows], self.vectors[rows], self.biases[rows], *self.regions_of(rows))

    def extended(self, rows: slice | np.ndarray) -> np.ndarray:
        """[vector, bias], so that a score is one inner product with [query, 1]."""
        return np.column_stack([self.vectors[rows], self.biases[rows]])

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[slice]:
        stop = len(self) if stop is None else stop
        return (slice(first, min(first + BATCH, stop)) for first in range(start, stop, BATCH))

    def sample(self, count: int) -> np.ndarray:
        """A seeded choice of extended vectors, in random order."""
        random = np.random.default_rng(0)
        return self.extended(random.choice(len(self), min(count, len(self)), replace=False))
