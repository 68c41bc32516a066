"""A catalogue in one SQLite file. It has a rollback journal, as WAL fails on network drives."""

import errno
import logging
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout
from sqlalchemy import Connection, Engine, QueuePool, TableClause, create_engine

from mmsearch.catalog import database
from mmsearch.catalog.sqlite_file import CatalogFile, open_file
from mmsearch.errors import CollectionError
from mmsearch.runtime import forks

logger = logging.getLogger(__name__)
CATALOG = "catalog.sqlite"
OTHER_VALUES = 20  # that a statement may have beside its list
# SQLite has no code of their own for these.
DAMAGE = re.compile(
    r"no such (table|column)|table \S+ has no column|Could not decode|unsupported file format"
    r"|vtable constructor|invalid fts5|foreign key mismatch"
)


class SqliteDatabase(database.Database):
    driver_error = sqlite3.Error
    begin = "BEGIN IMMEDIATE"

    def __init__(self, folder: Path) -> None:
        self._file = folder / CATALOG
        self.name = str(self._file)
        self._source = CatalogFile(self._file)
        super().__init__(_engine(self._source.open))

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        # A connection would go on reading a file that was deleted, or pages that were replaced.
        with self.explaining():
            state = self._source.state()
        # A child would inherit SQLite's belief that it holds the file's locks.
        with forks.postponed(), super().connect() as connection:
            while connection.info.setdefault("file", state) != state:
                connection.invalidate()  # which takes the pool's next, or opens a new one
            yield connection

    def most_values(self) -> int:
        with self.connect() as connection:  # 999 before SQLite 3.32
            driver: Any = connection.connection.driver_connection
            limit = driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        return min(database.CHUNK, limit - OTHER_VALUES)

    def exists(self) -> bool:
        with self.explaining():
            return self._file.exists()

    def create(self, fill: Callable[[Connection], None]) -> None:
        # By rename, so that a catalogue without tables is always a damaged one.
        partial_file = self._file.with_suffix(".partial")
        with forks.postponed(), self.explaining():
            try:
                partial_file.write_bytes(b"")
                _write_private(partial_file, fill)
                # The journal of a deleted catalogue would be played back into this one.
                self._file.with_name(f"{CATALOG}-journal").unlink(missing_ok=True)
                partial_file.replace(self._file)
            finally:
                partial_file.unlink(missing_ok=True)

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
                folder.mkdir(parents=True, exist_ok=True)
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


def _write_private(file: Path, change: Callable[[Connection], None]) -> None:
    """One transaction on a file that nobody else reads, and that is thrown away if it fails."""
    engine = _engine(partial(open_file, file))
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
            connection.exec_driver_sql(SqliteDatabase.begin)
            change(connection)
            connection.exec_driver_sql("COMMIT")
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
