"""What the catalogue needs from a database, and how its statements and transactions run."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Engine,
    Executable,
    Select,
    TableClause,
    Text,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError

from mmsearch.catalog.records import Revision
from mmsearch.errors import CollectionError
from mmsearch.runtime import forks
from mmsearch.runtime.iteration import chunks

SQLITE_FILE, POSTGRES_FILE = "catalog.sqlite", "catalog.postgres"  # a collection's folder has one
WAIT_SECONDS = 30.0  # for another writer
CHUNK = 10_000  # rows in one piece of work
AMONG: BindParameter[Any] = bindparam("among", expanding=True)


class ReadOnlyError(CollectionError):
    """The catalogue cannot be written by this user."""


class BusyError(CollectionError):
    """Another writer has the lock."""


class TooLargeError(CollectionError):
    """A value or a result is longer than the database allows."""


def gather(numbers: ColumnElement[int]) -> Select[Any]:
    """Select a column as one value for `Database.numbers`: ten times faster than as rows."""
    as_text = func.aggregate_strings(cast(numbers, Text), ",")
    return select(as_text).execution_options(gathered=numbers)


def pages(
    run: Callable[[Select[Any]], Sequence[Any]], statement: Select[Any], size: int = CHUNK
) -> Iterator[Sequence[Any]]:
    """The rows in the order of the first column, which numbers them, by short statements."""
    number, after = statement.selected_columns[0], 0
    while rows := run(statement.where(number > after).order_by(number).limit(size)):
        yield rows
        after = rows[-1][0]


def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *arrays])


class Database(ABC):
    """Each read is one short statement, so that a search never holds up a writer for long."""

    name: str  # for messages; never has a password
    driver_error: type[Exception]
    begin: str
    begin_reading: str
    folder: bytes | None = None  # that a catalogue on a server belongs to

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._frozen: dict[object, Connection] = {}  # by thread
        weakref.finalize(self, engine.dispose)
        forks.renew_in_children(self)

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, fill: Callable[[Connection], None]) -> None:
        """Make the catalogue whole, or not at all. The caller holds the writer's lock."""

    @abstractmethod
    def read_from_copy(self, upgrade: Callable[[Connection], None]) -> None:
        """Serve reads from an upgraded copy of an older format that cannot be written."""

    @abstractmethod
    def lock(self, name: str, seconds: float) -> AbstractContextManager[None]:
        """Shut out other processes, which then take turns. Dying lets go of it."""

    @abstractmethod
    def insert(
        self, connection: Connection, table: TableClause, rows: Sequence[tuple[Any, ...]]
    ) -> None:
        """Insert whole rows by the driver's fastest way."""

    @abstractmethod
    def explain(self, error: BaseException) -> CollectionError: ...

    def admit(self, revision: Revision) -> None:  # noqa: B027
        """Refuse a catalogue that is another folder's. A file in the folder never is."""

    def vacuum(self) -> None:  # noqa: B027
        """Clear the catalogue's file of what deleted rows have left. A server sees to its own."""

    def is_swept(self) -> bool:
        """False if a kill came between a commit and the erasing of what it deleted."""
        return True

    def copying_progress(self) -> int | None:
        """It keeps changing while a clone makes writers wait."""
        return None

    def most_values(self) -> int:
        """How long a list in one statement may be."""
        return CHUNK

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        frozen = self._frozen.get(forks.this_thread())
        with self.explaining(), nullcontext(frozen) if frozen else self._connect() as connection:
            yield connection

    def _connect(self) -> AbstractContextManager[Connection]:
        return self._engine.connect()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """This thread's reads all see one state. On SQLite, commits wait for it to end."""
        with self.connect() as connection:
            if (thread := forks.this_thread()) in self._frozen:
                yield
                return
            connection.exec_driver_sql(self.begin_reading)
            try:
                self._frozen[thread] = connection
                yield
            finally:
                self._frozen.pop(thread, None)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        # `from None`: a driver's own message may quote the address, password and all.
        try:
            yield
        except DBAPIError as error:
            raise self.explain(error.orig or error) from None
        except (self.driver_error, OSError, UnicodeDecodeError) as error:
            raise self.explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Leaving by an exception rolls back, as the connection returns to the pool."""
        with self.connect() as connection:
            connection.exec_driver_sql(self.begin)
            yield connection
            self._commit(connection)

    def _commit(self, connection: Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    def rows(self, statement: Executable, **values: Any) -> Sequence[Any]:
        with self.connect() as connection:
            return connection.execute(statement, values).all()

    def tuples(self, statement: Executable) -> Sequence[Any]:
        """As `rows`, but the driver's own tuples, which are quicker for a long listing."""
        with self.connect() as connection, connection.execute(statement) as result:
            return result.cursor.fetchall()

    def rows_among(self, statement: Executable, among: Iterable[Any], **values: Any) -> list[Any]:
        """Run a statement that has the parameter AMONG on any number of values."""
        pieces = chunks(among, self.most_values())
        return [row for piece in pieces for row in self.rows(statement, among=piece, **values)]

    def rows_with(self, column: Any, among: Iterable[Any], *wanted: Any) -> list[Any]:
        """The `wanted` columns, or else all, of the rows that have one of these in `column`."""
        return self.rows_among(select(*wanted or [column.table]).where(column.in_(AMONG)), among)

    def has(self, statement: Select[Any]) -> bool:
        return bool(self.rows(statement.limit(1)))

    def numbers(self, statement: Select[Any], **values: Any) -> np.ndarray:
        """The result of a `gather`, as int64."""
        try:
            return np.fromstring(self.rows(statement, **values)[0][0] or "", np.int64, sep=",")
        except TooLargeError:  # one value holds at most 1 GB, or less where that is set
            column = statement.get_execution_options()["gathered"]
            one_by_one = statement.with_only_columns(column).where(column.is_not(None))
            with self.connect() as connection:
                return np.fromiter(connection.scalars(one_by_one, values), np.int64)
        except ValueError:
            raise self.damaged("a column of numbers has something else in it") from None

    def busy(self) -> CollectionError:
        return BusyError(
            f"Another writer is at work on {self.name}, and {WAIT_SECONDS:g} s of waiting was not "
            "enough. Try again when it has finished; searches work meanwhile."
        )

    def damaged(self, detail: object) -> CollectionError:
        return CollectionError(
            f"The catalogue {self.name} is damaged ({detail}), and was left as it is. "
            "Restore it from a backup, or add the photos to a new collection."
        )

    def close(self) -> None:
        self._engine.dispose()

    def after_fork(self) -> None:
        self._engine.dispose(close=False)  # the connections are the parent's
