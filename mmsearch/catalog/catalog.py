"""The catalogue: a collection's single source of truth."""

import secrets
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from sqlalchemy import Connection, insert, select, update

from mmsearch.catalog import database as databases
from mmsearch.catalog import migrations, tables
from mmsearch.catalog.records import Revision
from mmsearch.catalog.roots import read_roots
from mmsearch.catalog.sqlite import SqliteDatabase
from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.writer import NUMBER, Writer
from mmsearch.errors import CollectionError
from mmsearch.runtime import forks

CLONING = "clone.partial"  # in the folder of a clone, until it is whole
_head = select(tables.head)


class Catalog:
    """Safe to share between threads. Making one touches nothing."""

    def __init__(self, folder: Path, address: object = None) -> None:
        self.folder, self.address = folder, address  # which is safe to pickle
        self.database: databases.Database
        if address is None:
            self.database = SqliteDatabase(folder)
        else:
            from mmsearch.catalog.postgres import Address, PostgresDatabase

            self.address = address if isinstance(address, Address) else Address(address)
            self.database = PostgresDatabase(self.address, folder)
        self.last_uuid: str | None = None  # as last seen; None where there was no catalogue
        self._opened = False
        self._view: CatalogView | None = None
        self._writers = FairLock(self.database, "writer")
        self._refreshers = FairLock(self.database, "refresh")

    def exists(self) -> bool:
        """Also refuses one that is damaged or too new, and upgrades an old one."""
        return self._current() is not None

    def create(
        self, encoder: str, identity: str, dimension: int, model: str, checkpoint: bytes | None
    ) -> None:
        """Does nothing if another writer got there first."""
        token = secrets.token_hex(8)
        encoding = {"encoder": encoder, "encoder_identity": identity, "dimension": dimension}
        chosen = {"model": model, "checkpoint": checkpoint, "folder": self.database.folder}
        empty = {"revision": 0, "next_number": 1, "photo_count": 0, "unsound_contents": b""}

        def fill(connection: Connection) -> None:
            migrations.create(connection)
            first = insert(tables.head).values(uuid=uuid.uuid4().hex, token=token)
            connection.execute(first.values(**encoding, **chosen, **empty))
            connection.execute(insert(tables.revisions).values((0, token, b"", b"", b"")))

        with self.writer_lock():
            if not self.exists():
                self.database.create(fill)
                self.require()

    def revision(self) -> Revision:
        """The latest, of a catalogue that must exist."""
        if (revision := self._current()) is None:
            raise CollectionError(
                f"There is no collection at {self.folder}: nothing was ever added to it. "
                "Check the path and database=, or add photos first."
            )
        return revision

    def require(self) -> None:
        """For calls that make no sense before the first write."""
        self.revision()

    def view(self) -> CatalogView:
        """The state now, of a catalogue that must exist."""
        revision, view = self.revision(), self._view
        if view is None or view.revision.token != revision.token:
            view = self._view = CatalogView(self.database, revision)
        return view

    @contextmanager
    def snapshot(self) -> Iterator[CatalogView]:
        """A view whose reads in this thread all see one state. Keep it short: writers may wait."""
        self.require()
        with self.database.frozen():
            yield self.view()

    def changed(
        self,
        kind: Literal["photos", "sentences", "erased"],
        revision: int,
        token: str | None = None,
    ) -> np.ndarray | None:
        """The ids that came, went or got another vector since then; None if it never was.

        "erased" has the photos and sentences whose earlier vector must no longer be kept anywhere.
        """
        log = tables.revisions.c
        then = select(log.token).where(log.revision == revision, log.token == token)
        if token is not None and not self.database.has(then):
            return None
        rows = self.database.rows(select(log[kind]).where(log.revision > revision))
        return np.unique(np.frombuffer(b"".join(row[0] or b"" for row in rows), NUMBER))

    def drop_replaced(self) -> None:
        """The contents that photos had before. An `add` at work may need them, and drops them."""
        if self.database.has(select(tables.replaced)):
            with ExitStack() as held:
                try:
                    held.enter_context(self._refreshers.held(0))
                except databases.BusyError:
                    return
                held.enter_context(self.write()).drop_unused_contents()

    def erase_leftovers(self) -> None:
        """What a kill has left in the catalogue, and once, what an earlier release has."""
        first = tables.revisions.c.revision == 0, tables.revisions.c.erased.is_(None)
        if self.database.has(select(tables.revisions.c.revision).where(*first)):
            with self.writer_lock():
                with self.write() as writer:
                    writer.forget([], read_roots(self.database), everywhere=True)
                self.database.vacuum()
                with self.database.transaction() as connection:
                    connection.execute(update(tables.revisions).where(*first).values(erased=b""))
        self._sweep()

    def _sweep(self) -> None:
        if not self.database.is_swept():
            with self.writer_lock(), self.database.transaction():
                pass

    @contextmanager
    def writer_lock(self) -> Iterator[None]:
        """Be the only writer. Whoever is waiting gets a turn before the same thread's next."""
        with ExitStack() as held:
            while True:
                progress = self.database.copying_progress()
                try:
                    held.enter_context(self._writers.held(databases.WAIT_SECONDS))
                    break
                except databases.BusyError:  # a clone is waited for, however long it takes
                    if progress == self.database.copying_progress():
                        raise
            yield

    def refresh_lock(self) -> AbstractContextManager[None]:
        """Be the only one who adds files. Take it before the writer's lock, never inside it."""
        return self._refreshers.held(databases.WAIT_SECONDS)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """One transaction."""
        with self.writer_lock():
            self._format()  # a newer release may have upgraded it since it was opened
            with self.database.transaction() as connection:
                writer = Writer(self.database, connection)
                yield writer
                if self.database.folder and not writer.revision.folder:  # it is from format 2
                    writer.set_head(folder=self.database.folder)
                writer.finish()

    def copy_to(self, draft: "Catalog") -> None:
        """One revision, in place of a SQLite catalogue that nobody else uses."""
        if isinstance(self.database, SqliteDatabase):
            with ExitStack() as held:
                # A writer that waited inside SQLite would hold up searches too.
                with suppress(databases.ReadOnlyError):
                    held.enter_context(self.writer_lock())
                    self._sweep()
                self.database.copy_to(draft.folder / databases.SQLITE_FILE)
        else:
            self._copy_rows(draft.database)

    def move_to(self, target: "Catalog") -> None:
        """Make this draft the catalogue of `target`, all at once."""
        with self.database.transaction() as connection:
            connection.execute(update(tables.head).values(folder=target.database.folder))
        self.close()
        with target.writer_lock():
            if isinstance(target.database, SqliteDatabase):
                target.database.take(self.folder / databases.SQLITE_FILE)
            else:
                self._copy_rows(target.database)
                self.close()

    def _copy_rows(self, target: databases.Database) -> None:
        def fill(connection: Connection) -> None:
            migrations.create(connection)
            for table in tables.schema.sorted_tables:
                every_row = select(table).execution_options(yield_per=databases.CHUNK)
                for rows in source.execute(every_row).partitions():
                    target.insert(connection, table, list(map(tuple, rows)))

        with self.database.frozen(), self.database.connect() as source:
            target.create(fill)

    def close(self) -> None:
        self.database.close()
        self._opened, self._view = False, None

    def _current(self) -> Revision | None:
        if self._opened:
            with suppress(CollectionError):  # it may be deleted, or restored in an older format
                return self._read_head()
            self._opened = False
        if not self.database.exists():
            self.last_uuid = None
            if (self.folder / CLONING).exists():
                raise CollectionError(
                    f"{self.folder} is a clone that is not finished. Run the same clone again, "
                    "which goes on where it stopped, or delete the folder."
                )
            return None
        if self._format() < tables.FORMAT:
            upgrade = partial(migrations.upgrade, self.database)
            try:
                with self.writer_lock(), self.database.transaction() as connection:
                    upgrade(connection)
            except databases.ReadOnlyError:
                self.database.read_from_copy(upgrade)
        revision = self._read_head()
        self.database.admit(revision)
        self._opened = True
        return revision

    def _read_head(self) -> Revision:
        rows = self.database.rows(_head)
        if len(rows) != 1:
            raise self.database.damaged("its table 'head' does not have one row")
        revision = Revision(*rows[0])
        self.last_uuid = revision.uuid
        return revision

    def _format(self) -> int:
        rows = self.database.rows(migrations.STORED_FORMAT)
        if len(rows) != 1:
            raise self.database.damaged("it records no format")
        version = str(rows[0][0])
        if version not in map(str, range(1, tables.FORMAT + 1)):
            raise CollectionError(
                f"The catalogue {self.database.name} is from a newer release (its format is "
                f"{version!r}, and this one reads up to {tables.FORMAT}), and was left as it is. "
                "Upgrade mmsearch."
            )
        return int(version)


class FairLock:
    """A lock across threads, processes and machines. It may be nested.

    Everybody passes through a queue of one place, so a waiter is served before the holder again.
    """

    def __init__(self, database: databases.Database, name: str) -> None:
        self._database, self._name = database, name
        self._queue, self._threads = forks.Lock(), forks.Lock()
        self._holder: object = None

    @contextmanager
    def held(self, seconds: float) -> Iterator[None]:
        if self._holder == forks.this_thread():
            yield
            return
        deadline = time.monotonic() + seconds
        with ExitStack() as held:
            with self._taken(self._queue, deadline):
                held.enter_context(self._taken(self._threads, deadline))
            held.enter_context(self._database.lock(self._name, _left(deadline)))
            try:
                self._holder = forks.this_thread()
                yield
            finally:
                self._holder = None

    @contextmanager
    def _taken(self, lock: forks.Lock, deadline: float) -> Iterator[None]:
        with lock.within(_left(deadline)) as taken:
            if not taken:
                raise self._database.busy()
            yield


def _left(deadline: float) -> float:
    return max(0, deadline - time.monotonic())
