"""The catalogue: a collection's single source of truth."""

import secrets
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal

import numpy as np
from sqlalchemy import Connection, insert, select, text

from mmsearch.catalog import database as databases
from mmsearch.catalog import tables
from mmsearch.catalog.locks import FairLock
from mmsearch.catalog.records import Revision
from mmsearch.catalog.sqlite import SqliteDatabase
from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.writer import NUMBER, Writer
from mmsearch.errors import CollectionError

_head = select(tables.head)


class Catalog:
    """Safe to share between threads. Making one touches nothing."""

    def __init__(self, folder: Path, address: object = None) -> None:
        self.folder = folder
        self.database: databases.Database
        if address is None:
            self.database = SqliteDatabase(folder)
        else:
            from mmsearch.catalog.postgres import PostgresDatabase

            self.database = PostgresDatabase(address, folder.name)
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
        first = Revision(
            uuid=uuid.uuid4().hex,
            number=0,
            token=token,
            encoder=encoder,
            encoder_identity=identity,
            dimension=dimension,
            checkpoint=checkpoint,
            index_factory=None,
            next_number=1,
            photo_count=0,
            model=model,
            unsound_contents=b"",
        )

        def fill(connection: Connection) -> None:
            _upgrade(connection)
            connection.execute(insert(tables.head).values(tuple(first)))
            connection.execute(insert(tables.revisions).values((0, token, b"", b"", b"")))

        with self.writer_lock():
            if not self.exists():
                self.database.create(fill)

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

    def changed(
        self, kind: Literal["photos", "sentences", "erased"], revision: int, token: str
    ) -> np.ndarray | None:
        """The ids that came, went or got another vector since then; None if that is not known.

        "erased" has the photos and sentences whose earlier vector must no longer be kept anywhere.
        """
        log = tables.revisions.c
        then = select(log.token).where(log.revision == revision)
        if [tuple(row) for row in self.database.rows(then)] != [(token,)]:
            return None
        logged = [
            ids for (ids,) in self.database.rows(select(log[kind]).where(log.revision > revision))
        ]
        return None if None in logged else np.unique(np.frombuffer(b"".join(logged), NUMBER))

    def writer_lock(self) -> AbstractContextManager[None]:
        """Be the only writer. Whoever is waiting gets a turn before the same thread's next."""
        return self._writers.held()

    def refresh_lock(self) -> AbstractContextManager[None]:
        """Be the only one who adds files. Take it before the writer's lock, never inside it."""
        return self._refreshers.held()

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """One transaction."""
        with self.writer_lock():
            self._format()  # a newer release may have upgraded it since it was opened
            with self.database.transaction() as connection:
                writer = Writer(self.database, connection)
                yield writer
                writer.finish()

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
            return None
        if self._format() < tables.FORMAT:
            try:
                with self.writer_lock(), self.database.transaction() as connection:
                    _upgrade(connection)
            except databases.ReadOnlyError:
                self.database.read_from_copy(_upgrade)
        revision = self._read_head()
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
        rows = self.database.rows(text("SELECT version_num FROM alembic_version"))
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


def _upgrade(connection: Connection) -> None:
    from mmsearch.catalog.migrations.upgrade import upgrade

    upgrade(connection)
