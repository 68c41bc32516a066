"""Open a catalogue's SQLite file, or a private copy that stands in for it."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from mmsearch.catalog import database

Stamp = tuple[int, ...]


def open_file(file: Path) -> sqlite3.Connection:
    file.stat()  # or SQLite would make an empty one
    connection = sqlite3.connect(file, timeout=2 * database.WAIT_SECONDS, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    # Spilling would shut readers out for the rest of a transaction, not only for its commit.
    connection.execute("PRAGMA cache_spill = OFF")
    return connection


class CatalogFile:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._copy: _Copy | None = None

    def state(self) -> tuple[Stamp, Path]:
        """What tells one version of the file from another, and the file to read for it."""
        status, copy = self._file.stat(), self._copy
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return stamp, copy.file if copy and copy.stamp == stamp else self._file

    def open(self) -> sqlite3.Connection:
        _, file = self.state()
        connection = open_file(file)
        if file != self._file:  # a write to the copy would be lost
            connection.execute("PRAGMA query_only = ON")
        return connection

    def switch_to_copy(self, prepare: Callable[[Path], None]) -> None:
        """Read from a copy, changed by `prepare`, until the file itself changes."""
        copy = _Copy(self.state()[0])
        with closing(open_file(self._file)) as original, closing(open_file(copy.file)) as target:
            original.backup(target)
        prepare(copy.file)
        self._copy = copy

    def drop_copy(self) -> None:
        self._copy = None


class _Copy:
    """An empty temporary file, which lasts as long as this object does in its own process."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp, self.file = stamp, Path(tempfile.mkdtemp(prefix="mmsearch-")) / "copy.sqlite"
        weakref.finalize(self, _delete, self.file.parent, os.getpid())
        self.file.touch()


def _delete(folder: Path, process: int) -> None:
    if process == os.getpid():  # a forked worker that ends must leave it to the others
        shutil.rmtree(folder, ignore_errors=True)
