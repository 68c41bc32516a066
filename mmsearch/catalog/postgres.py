"""A catalogue on a PostgreSQL server: one schema for each collection."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    TableClause,
    create_engine,
    event,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError

from mmsearch.catalog import database
from mmsearch.catalog.records import Revision
from mmsearch.errors import CollectionError, InputError, MissingExtraError
from mmsearch.runtime import forks
from mmsearch.runtime.cache_folder import OWNER_ONLY

LOCKS = ("writer", "refresh")
ERRORS = {
    "25006": database.ReadOnlyError,  # a read-only transaction
    "42501": database.ReadOnlyError,  # no privilege
    "54000": database.TooLargeError,
}
SECRET_OPTIONS = ("password", "sslpassword")
_whole_urls: dict[str, URL] = {}  # by the key of each address that this process has pickled


class Address:
    """A pickle of it has no password, but for this process and multiprocessing's workers."""

    def __init__(self, given: object, key: str | None = None) -> None:
        self.url: URL = _whole_urls.get(key or "") or _parse(given)
        self._key = key or secrets.token_hex(8)

    def __reduce__(self) -> tuple[Any, ...]:
        _whole_urls[self._key] = self.url
        public = self.url._replace(password=None).difference_update_query(SECRET_OPTIONS)
        return Address, (public.render_as_string(), self._key)


ForkingPickler.register(Address, lambda address: (Address, (address.url,)))


class PostgresDatabase(database.Database):
    begin, begin_reading = "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, address: Address, folder: Path) -> None:
        url, self.folder = address.url, os.fsencode(folder)
        self._note, self._is_named = folder / database.POSTGRES_FILE, "collection" in url.query
        collection = url.normalized_query.get("collection", [folder.name])[-1]
        try:
            import psycopg
        except ImportError:
            raise MissingExtraError("A catalogue on PostgreSQL", "postgres") from None
        self.driver_error = psycopg.Error
        self._secrets = [url.password]
        self._secrets += [s for name in SECRET_OPTIONS for s in url.normalized_query.get(name, ())]
        shown = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        self.name = f"{collection!r} on {shown}"
        digest = hashlib.sha256(os.fsencode(collection)).digest()
        readable = re.sub(r"[^a-z0-9]", "_", collection.lower())[:32]
        self._schema = schema = f"mmsearch_{readable}_{digest[:6].hex()}"
        self._lock_key = int.from_bytes(digest[:8], "big", signed=True)
        self._lock_holders: dict[tuple[object, str], Connection] = {}
        options = {"connect_timeout": "10", **url.query, "client_encoding": "utf8"}
        options.pop("collection", None)
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=options),
            isolation_level="AUTOCOMMIT",
            max_overflow=-1,
            pool_pre_ping=True,
        )

        @event.listens_for(engine, "connect")
        def enter_schema(connection: Any, _: Any) -> None:
            connection.execute(f"SET search_path = {schema}")

        super().__init__(engine)

    def exists(self) -> bool:
        found = text("SELECT 1 FROM pg_tables WHERE schemaname = :schema LIMIT 1")
        if self.rows(found, schema=self._schema):
            return True
        if self._note.with_name(database.SQLITE_FILE).exists():
            raise CollectionError(
                f"The collection {self._note.parent} has its catalogue in its folder. Leave out "
                "database=, or move it to the server with clone(new_folder, database=...)."
            )
        if (noted := self._noted()) and noted[0] != self.name:
            raise CollectionError(
                f"The collection {self._note.parent} is {noted[0]}, and there is no {self.name}. "
                f"Check database=, or delete {self._note.name} there to start afresh."
            )
        return False

    def admit(self, revision: Revision) -> None:
        """A folder that was admitted keeps a note, so it may move, and needs its `database=`."""
        own, noted = [self.name, revision.uuid], self._noted()
        if not (self._is_named or revision.folder in (None, self.folder) or {*own} & {*noted}):
            raise CollectionError(
                f"The collection {self.name} belongs to the folder "
                f"{os.fsdecode(revision.folder or b'')}. To share it, add its name to database=, "
                "as in 'postgresql://host/photos?collection=holiday'. For a collection of your "
                "own, give another name there."
            )
        if not noted or noted[-1] != revision.uuid:
            with suppress(OSError):  # a read-only folder can still be searched
                self._note.parent.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
                self._note.write_text("\n".join(own), "utf-8")

    def _noted(self) -> list[str]:
        with self.explaining():
            return self._note.read_text("utf-8").splitlines() if self._note.exists() else []

    def create(self, fill: Callable[[Connection], None]) -> None:
        [(encoding,)] = self.rows(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores whatever it is given
            raise CollectionError(
                f"The database of {self.name} has the encoding {encoding}, which cannot hold all "
                "text. Make one with: CREATE DATABASE photos ENCODING 'UTF8' TEMPLATE template0"
            )
        with self.transaction() as connection:
            connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
            fill(connection)

    def read_from_copy(self, upgrade: Callable[[Connection], None]) -> None:
        raise CollectionError(
            f"The catalogue {self.name} is from an earlier release, and this login may not upgrade "
            "it. Open it once as the owner of its tables, on the primary server."
        ) from None

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[None]:
        key, thread = self._lock_key ^ LOCKS.index(name), forks.this_thread()
        milliseconds = 1 + int(1000 * seconds)  # 0 would wait for ever
        with self.connect() as connection:
            driver: Any = connection.connection.driver_connection
            try:
                with forks.closed_in_children(driver.fileno()):
                    connection.exec_driver_sql("BEGIN")
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {milliseconds}")
                    connection.execute(select(func.pg_advisory_lock(key)))  # in order of arrival
                    connection.exec_driver_sql("COMMIT")
                    self._lock_holders[thread, name] = connection
                    yield
                    connection.execute(select(func.pg_advisory_unlock(key)))
            except BaseException:
                connection.invalidate()  # the lock ends with its session
                raise
            finally:
                self._lock_holders.pop((thread, name), None)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with super().transaction() as connection:
            try:
                yield connection
            except KeyboardInterrupt:
                connection.invalidate()  # it may be in mid-COPY, where it cannot roll back
                raise
            # If the server has dropped the lock's session, another writer may have begun.
            for name in LOCKS:
                if holder := self._lock_holders.get((forks.this_thread(), name)):
                    holder.exec_driver_sql("SELECT 1")

    def insert(
        self, connection: Connection, table: TableClause, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        if rows:
            driver: Any = connection.connection.driver_connection
            statement = f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN"
            with driver.cursor() as cursor, cursor.copy(statement) as copy:
                for row in rows:
                    copy.write_row(row)

    def explain(self, error: BaseException) -> CollectionError:
        detail = str(error)
        for secret in filter(None, self._secrets):
            detail = detail.replace(secret, "***")
        detail = " ".join(detail.split())
        state = getattr(error, "sqlstate", None) or ""
        if state == "55P03":  # lock_timeout
            return self.busy()
        if state in ("42P01", "42703", "XX001", "XX002"):  # no such table or column, or corrupt
            return self.damaged(detail)
        return ERRORS.get(state, CollectionError)(
            f"Cannot use the catalogue {self.name} ({detail}). What was saved is safe. "
            "Check database=, the server and its disk, then run the same call again."
        )


def _parse(address: object) -> URL:
    try:
        url = make_url(address) if isinstance(address, str | URL) else None
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ or / would leave a part of the password in what is shown.
    if (
        url is None
        or not url.drivername.startswith("postgres")
        or "@" in f"{url.host}{url.database}"
    ):
        raise InputError(
            "database= takes an address such as 'postgresql://user:password@host/name', with any "
            "@ or / in the password written as %40 or %2F. Leave it out to use SQLite."
        )
    return url
