"""A catalogue in one SQLite file. It has a rollback journal, as WAL fails on network drives."""

import errno
import logging
import os
import re
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout
from sqlalchemy import Connection, Engine, QueuePool, TableClause, create_engine

from mmsearch.catalog import database, sweeping
from mmsearch.errors import CollectionError
from mmsearch.runtime import forks
from mmsearch.runtime.cache_folder import OWNER_ONLY

logger = logging.getLogger(__name__)
OTHER_VALUES = 20  # that a statement may have beside its list
PAGES_A_STEP = 1024  # of a copy
# SQLite has no code of their own for these.
DAMAGE = re.compile(
    r"no such (table|column)|table \S+ has no column|Could not decode|unsupported file format"
    r"|vtable constructor|invalid fts5|foreign key mismatch"
)


class SqliteDatabase(database.Database):
    driver_error = sqlite3.Error
    begin, begin_reading = "BEGIN IMMEDIATE", "BEGIN"

    def __init__(self, folder: Path) -> None:
        self._file = folder / database.SQLITE_FILE
        self.name = str(self._file)
        self._source = _Source(self._file)
        super().__init__(_engine(self._source.open))

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        # A connection would go on reading a file that was deleted, or pages that were replaced.
        state = self._source.state()
        # A child would inherit SQLite's belief that it holds the file's locks.
        with forks.postponed(), super()._connect() as connection:
            while connection.info.setdefault("file", state) != state:
                connection.invalidate()  # which takes the pool's next, or opens a new one
            yield connection

    def _commit(self, connection: Connection) -> None:
        sweeping.commit(_driver(connection), self._file)

    def vacuum(self) -> None:
        with self.connect() as connection:
            sweeping.vacuum(_driver(connection), self._file)

    def copy_to(self, file: Path) -> None:
        """One state of the file. Its first commit makes the copy durable."""

        def show_progress(*_: int) -> None:
            with suppress(OSError):
                os.utime(self._file.with_name("writer.lock"))

        with self.frozen(), self.connect() as connection:
            connection.exec_driver_sql("SELECT 1 FROM head").all()  # which takes the lock
            file.unlink(missing_ok=True)
            _drop_journal(file)
            with closing(sqlite3.connect(file)) as new:
                new.execute("PRAGMA synchronous = OFF")
                _driver(connection).backup(new, pages=PAGES_A_STEP, progress=show_progress)

    def copying_progress(self) -> int | None:
        with suppress(OSError):
            return self._file.with_name("writer.lock").stat().st_mtime_ns
        return None

    def is_swept(self) -> bool:
        return not sweeping.unswept_list(self._file).exists()

    def most_values(self) -> int:
        with self.connect() as connection:  # 999 before SQLite 3.32
            limit = _driver(connection).getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        return min(database.CHUNK, limit - OTHER_VALUES)

    def exists(self) -> bool:
        with self.explaining():
            if self._file.exists():
                return True
            if (note := self._file.with_name(database.POSTGRES_FILE)).exists():
                raise CollectionError(
                    f"The collection {note.parent} has its catalogue on PostgreSQL. Pass its "
                    f"address as database=, or delete {note.name} there to start afresh."
                )
            return False

    def create(self, fill: Callable[[Connection], None]) -> None:
        # By rename, so that a catalogue without tables is always a damaged one.
        partial_file = self._file.with_suffix(".partial")
        with forks.postponed(), self.explaining():
            try:
                partial_file.write_bytes(b"")
                _write_private(partial_file, fill)
                self.take(partial_file)
            finally:
                partial_file.unlink(missing_ok=True)

    def take(self, file: Path) -> None:
        _drop_journal(self._file)
        file.replace(self._file)

    def read_from_copy(self, upgrade: Callable[[Connection], None]) -> None:
        logger.info("%s is read-only and of an older format, so a copy is read.", self.name)
        with forks.postponed(), self.explaining():
            self._source.switch_to_copy(lambda copy: _write_private(copy, upgrade))

    def close(self) -> None:
        super().close()
        self._source.drop_copy()

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[None]:
        folder, deadline = self._file.parent, time.monotonic() + seconds
        with ExitStack() as held:
            with self.explaining():
                folder.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
                try:
                    with forks.file_lock(folder / f"{name}.queue.lock", seconds):
                        left = max(0, deadline - time.monotonic())
                        held.enter_context(forks.file_lock(folder / f"{name}.lock", left))
                except Timeout:
                    raise self.busy() from None
            yield

    def insert(
        self, connection: Connection, table: TableClause, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        if rows:
            names, marks = ", ".join(table.c.keys()), ", ".join("?" * len(table.c))
            statement = f"INSERT INTO {table.name} ({names}) VALUES ({marks})"
            connection.exec_driver_sql(statement, rows)

    def explain(self, error: BaseException) -> CollectionError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.busy()
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if full or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return CollectionError(
                f"The disk of {self.name} is full or failing ({error}). What was saved is safe. "
                "Free some space and run the same call again."
            )
        denied = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
        if isinstance(error, OSError) or code in denied:
            return database.ReadOnlyError(
                f"Cannot use {self.name} ({error}). Check the path, and that this user may "
                "write to its folder."
            )
        corrupt = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if code in corrupt or isinstance(error, UnicodeError) or DAMAGE.match(str(error)):
            return self.damaged(error)
        return (database.TooLargeError if code == sqlite3.SQLITE_TOOBIG else CollectionError)(
            f"SQLite {sqlite3.sqlite_version} could not do this on {self.name} ({error}). What was "
            "saved is safe. It may need a newer SQLite, or smaller values."
        )


class _Source:
    """A catalogue's file, or a private copy that stands in for it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._copy: _Copy | None = None

    def state(self) -> tuple[tuple[int, ...], Path]:
        """What tells one version of the file from another, and the file to read for it."""
        status, copy = self._file.stat(), self._copy
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return stamp, copy.file if copy and copy.stamp == stamp else self._file

    def open(self) -> sqlite3.Connection:
        _, file = self.state()
        connection = _open(file)
        if file != self._file:  # a write to the copy would be lost
            connection.execute("PRAGMA query_only = ON")
        return connection

    def switch_to_copy(self, prepare: Callable[[Path], None]) -> None:
        """Read from a copy, changed by `prepare`, until the file itself changes."""
        copy = _Copy(self.state()[0])
        with closing(_open(self._file)) as original, closing(_open(copy.file)) as target:
            original.backup(target)
        prepare(copy.file)
        self._copy = copy

    def drop_copy(self) -> None:
        self._copy = None


class _Copy:
    """An empty temporary file, which lasts as long as this object does in its own process."""

    def __init__(self, stamp: tuple[int, ...]) -> None:
        self.stamp, self.file = stamp, Path(tempfile.mkdtemp(prefix="mmsearch-")) / "copy.sqlite"
        weakref.finalize(self, _delete, self.file.parent, os.getpid())
        self.file.touch()


def _delete(folder: Path, process: int) -> None:
    if process == os.getpid():  # a forked worker that ends must leave it to the others
        shutil.rmtree(folder, ignore_errors=True)


def _drop_journal(file: Path) -> None:
    """That of a deleted catalogue would be played back into the next file of its name."""
    file.with_name(f"{file.name}-journal").unlink(missing_ok=True)


def _open(file: Path) -> sqlite3.Connection:
    file.stat()  # or SQLite would make an empty one
    return sweeping.open_file(file, 2 * database.WAIT_SECONDS)


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _write_private(file: Path, change: Callable[[Connection], None]) -> None:
    """One transaction on a file that nobody else reads, and that is thrown away if it fails."""
    engine = _engine(partial(_open, file))
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
            connection.exec_driver_sql("PRAGMA cache_spill = ON")
            connection.exec_driver_sql(SqliteDatabase.begin)
            change(connection)
            sweeping.commit(_driver(connection), file, all_pages=True)
    finally:
        engine.dispose()


def _engine(connect: Callable[[], sqlite3.Connection]) -> Engine:
    return create_engine(
        "sqlite://",
        creator=connect,
        poolclass=QueuePool,
        max_overflow=-1,
        isolation_level="AUTOCOMMIT",
    )
