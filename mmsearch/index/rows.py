"""The full-precision vectors of a snapshot, in memory or read from their file as needed."""

import os
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BATCH = 8192


def checksums(vectors: np.ndarray) -> np.ndarray:
    """One for each row, cheap enough to check at every read."""
    return vectors.view(np.uint32).sum(axis=1, dtype=np.uint32)


class DamagedSnapshot(Exception):
    """Never reaches the user: the snapshot in `folder` is set aside and made again."""

    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(f"{folder}: {cause}")
        self.folder = folder


class VectorFile:
    """Indexed like an array of float32 [rows, dimension], by a slice or an array of rows.

    It reads and does not map. Mapped pages would count as resident memory, gigabytes after some
    hundred queries, and a mapped file that is truncated kills the process.
    """

    def __init__(self, path: Path, dimension: int, sums: np.ndarray) -> None:
        self.shape = (len(sums), dimension)
        self._folder, self._sums = path.parent, sums
        self._file = path.open("rb", buffering=0)
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        sums = self._sums[rows]
        vectors = np.empty((len(sums), self.shape[1]), np.float32)
        into, size = vectors.reshape(-1).view(np.uint8).data, 4 * self.shape[1]
        try:
            if isinstance(rows, slice):
                read = self._read(into, len(into), [(rows.start or 0) * size])
            else:
                read = self._read(into, size, (rows * size).tolist())
        except OSError as error:
            raise DamagedSnapshot(self._folder, error) from error
        if read != vectors.nbytes or not np.array_equal(checksums(vectors), sums):
            raise DamagedSnapshot(self._folder, "its vectors have changed")
        return vectors

    def _read(self, into: memoryview, size: int, offsets: list[int]) -> int:
        """Fill `into` with `size` bytes from each offset. Returns how many bytes there were."""
        pieces = [(into[n * size : (n + 1) * size], offset) for n, offset in enumerate(offsets)]
        if hasattr(os, "preadv"):  # shares no position with other threads or forked processes
            descriptor = self._file.fileno()
            return sum(os.preadv(descriptor, [piece], offset) for piece, offset in pieces)
        with self._seeking:
            read = 0
            for piece, offset in pieces:
                self._file.seek(offset)
                read += self._file.readinto(piece)
            return read


@dataclass(frozen=True)
class Rows:
    """Vectors with their ids, which ascend, and their biases."""

    ids: np.ndarray
    vectors: np.ndarray | VectorFile
    biases: np.ndarray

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
