"""Locks on a catalogue that hold across threads, processes and machines."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from mmsearch.catalog import database as databases
from mmsearch.runtime import forks


class FairLock:
    """It may be nested. One who waits is served before the holder can take it again.

    That is because a waiter stands in a queue of one place, which everybody must pass through.
    """

    def __init__(self, database: databases.Database, name: str) -> None:
        self._database, self._name = database, name
        self._queue, self._threads = forks.Lock(), forks.Lock()
        self._holder: object = None

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._holder == forks.this_thread():
            yield
            return
        deadline = time.monotonic() + databases.WAIT_SECONDS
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
