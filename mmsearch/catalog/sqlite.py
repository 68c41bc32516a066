"""A catalogue in one SQLite file. It has a rollback journal, as WAL fails on network drives."""

import errno
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    QueuePool,
    TableClause,
    Text,
    bindparam,
    create_engine,
    literal_column,
)

from mmsearch.catalog import database
from mmsearch.errors import CollectionError

CATALOG, LOCK = "catalog.sqlite", "writer.lock"


class SqliteDatabase(database.Database):
    driver_error = sqlite3.Error
    begin = "BEGIN IMMEDIATE"

    def __init__(self, folder: Path) -> None:
        self._file = folder / CATALOG
        self.name = str(self._file)
        super().__init__(_engine(self._file))

    def exists(self) -> bool:
        with self.explaining():
            return self._file.exists()

    def create(self, fill: Callable[[Connection], None]) -> None:
        # By rename, so that a catalogue without tables is always a damaged one.
        partial_file = self._file.with_suffix(".partial")
        engine = _engine(partial_file)
        with self.explaining():
            try:
                partial_file.write_bytes(b"")
                with engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
                    connection.exec_driver_sql(self.begin)
                    fill(connection)
                    connection.exec_driver_sql("COMMIT")
                engine.dispose()
                # The journal of a deleted catalogue would be played back into this one.
                self._file.with_name(f"{CATALOG}-journal").unlink(missing_ok=True)
                partial_file.replace(self._file)
            finally:
                engine.dispose()
                partial_file.unlink(missing_ok=True)

    @contextmanager
    def writer_lock(self) -> Iterator[None]:
        lock = FileLock(self._file.with_name(LOCK))
        with self.explaining():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=database.WAIT_SECONDS)
            except Timeout:
                raise self.busy() from None
        try:
            yield
        finally:
            lock.release()

    def insert(
        self, connection: Connection, table: TableClause, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        if rows:
            names, marks = ", ".join(table.c.keys()), ", ".join("?" * len(table.c))
            statement = f"INSERT INTO {table.name} ({names}) VALUES ({marks})"
            connection.exec_driver_sql(statement, rows)

    def has_words(self) -> ColumnElement[bool]:
        # Words are lower-case letters and digits, so none is FTS5's syntax.
        return literal_column("words").match(bindparam("wanted", type_=Text))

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
            return CollectionError(
                f"Cannot use {self.name} ({error}). Check the path, and that this user may "
                "write to its folder."
            )
        return self.damaged(error)


def _engine(file: Path) -> Engine:
    return create_engine(
        "sqlite://",
        creator=partial(_open, file),
        poolclass=QueuePool,
        max_overflow=-1,
        isolation_level="AUTOCOMMIT",
    )


def _open(file: Path) -> sqlite3.Connection:
    file.stat()  # or SQLite would make an empty one
    connection = sqlite3.connect(file, timeout=2 * database.WAIT_SECONDS, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    # Spilling would shut readers out for the rest of a transaction, not only for its commit.
    connection.execute("PRAGMA cache_spill = OFF")
    return connection
