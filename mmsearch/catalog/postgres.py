"""A catalogue on a PostgreSQL server: one schema for each collection."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from mmsearch.errors import CollectionError, InputError, MissingExtraError
from mmsearch.runtime import forks

LOCKS = ("writer", "refresh")
ERRORS = {
    "25006": database.ReadOnlyError,  # a read-only transaction
    "42501": database.ReadOnlyError,  # no privilege
    "54000": database.TooLargeError,
}


class PostgresDatabase(database.Database):
    begin = "BEGIN"

    def __init__(self, address: object, collection: str) -> None:
        url = _parse(address)
        try:
            import psycopg
        except ImportError:
            raise MissingExtraError("A catalogue on PostgreSQL", "postgres") from None
        self.driver_error = psycopg.Error
        self._secrets = [url.password, *url.normalized_query.get("password", ())]
        shown = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        self.name = f"{collection!r} on {shown}"
        digest = hashlib.sha256(os.fsencode(collection)).digest()
        readable = re.sub(r"[^a-z0-9]", "_", collection.lower())[:32]
        self._schema = schema = f"mmsearch_{readable}_{digest[:6].hex()}"
        self._lock_key = int.from_bytes(digest[:8], "big", signed=True)
        self._lock_holders: dict[tuple[object, str], Connection] = {}
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={} if "connect_timeout" in url.query else {"connect_timeout": 10},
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
        return bool(self.rows(found, schema=self._schema))

    def create(self, fill: Callable[[Connection], None]) -> None:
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
