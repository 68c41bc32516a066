"""What lets a forked worker go on using mmsearch, whatever its parent's threads were doing.

A child has only the thread that forked. Locks that the others held would never be released, and
OpenMP would wait for threads that are gone.
"""

import functools
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import dropwhile
from pathlib import Path
from traceback import walk_stack
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

LONGEST_POSTPONEMENT = 60.0  # seconds
POLL_SECONDS = 0.005
_OMP_PAUSE_SOFT = 1
Value = TypeVar("Value")


class Renewable(Protocol):
    def after_fork(self) -> None: ...


_renewables: WeakSet[Renewable] = WeakSet()
_descriptors: set[int] = set()
_unpaused: list[Any] = []  # OpenMP runtimes whose threads could not be ended before a fork


def renew_in_children(renewable: Renewable) -> None:
    _renewables.add(renewable)


def this_thread() -> tuple[int, int]:
    """A forked child is not the thread that forked it."""
    return os.getpid(), threading.get_ident()


class Lock:
    """A threading.Lock that is free in a forked child."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        renew_in_children(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # not in a child that was forked by the holder
            self._lock.release()

    @contextmanager
    def within(self, seconds: float) -> Iterator[bool]:
        """Whether it was taken in time."""
        taken = self._lock.acquire(timeout=seconds)
        try:
            yield taken
        finally:
            if taken:
                self.__exit__()

    def after_fork(self) -> None:
        self._lock = threading.Lock()


def cached_property(compute: Callable[[Any], Value]) -> "functools.cached_property[Value]":
    """Without the lock that Python 3.11 gives it, which all instances share."""
    descriptor = functools.cached_property(compute)
    vars(descriptor)["lock"] = nullcontext()
    return descriptor


@contextmanager
def closed_in_children(descriptor: int) -> Iterator[None]:
    """For a file or socket that holds a lock: a child's copy would keep it after a kill."""
    _descriptors.add(descriptor)
    try:
        yield
    finally:
        _descriptors.discard(descriptor)


@contextmanager
def file_lock(file: Path, seconds: float) -> Iterator[None]:
    """Raises filelock.Timeout. Negative `seconds` wait for ever."""
    from filelock import FileLock

    lock = FileLock(file)
    with lock.acquire(seconds, POLL_SECONDS), closed_in_children(lock._context.lock_file_fd or -1):
        yield


class _Gate:
    """Counts the threads that are inside `postponed`, and keeps new ones out during a fork."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.inside: Counter[int] = Counter()
        self.forks = 0


_gate = _Gate()


@contextmanager
def postponed() -> Iterator[None]:
    """Make other threads' forks wait, for native code with locks of its own. It may be nested."""
    gate, thread = _gate, threading.get_ident()
    with gate.changed:
        gate.changed.wait_for(lambda: not gate.forks or thread in gate.inside)
        gate.inside[thread] += 1
    try:
        yield
    finally:
        with gate.changed:
            gate.inside -= Counter([thread])
            gate.changed.notify_all()


def _before_fork() -> None:
    alone = {threading.get_ident()}
    with _gate.changed:
        _gate.forks += 1
        _gate.changed.wait_for(lambda: _gate.inside.keys() <= alone, LONGEST_POSTPONEMENT)
    _end_openmp_threads()
    deadline = time.monotonic() + LONGEST_POSTPONEMENT
    # A child could not finish another thread's import.
    while (_another_imports_us() or _another_imports_for_us()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _another_imports_us() -> bool:
    """A part of mmsearch, whoever asked for it. Unpickling may, with none of our code running."""
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {}).copy()
    ours = (reference() for name, reference in locks.items() if name.startswith("mmsearch."))
    return any(lock and lock.owner not in (None, threading.get_ident()) for lock in ours)


def _another_imports_for_us() -> bool:
    """Any module, under a call of ours: our libraries import their own parts on first use."""
    for thread, innermost in sys._current_frames().items():
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(innermost))
        importers = dropwhile(lambda name: name != "importlib._bootstrap", modules)
        for_us = any(name.partition(".")[0] == "mmsearch" for name in importers)
        if for_us and thread != threading.get_ident():
            return True
    return False


def _end_openmp_threads() -> None:
    """End this thread's pool. Parent and child each start a new one when they next need it."""
    if "torch" in sys.modules or "faiss" in sys.modules:
        from threadpoolctl import ThreadpoolController

        for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
            if hasattr(runtime.dynlib, "omp_pause_resource_all"):
                runtime.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)
            else:  # before GCC 9
                _unpaused.append(runtime)


def _in_parent() -> None:
    _unpaused.clear()
    with _gate.changed:
        _gate.forks -= 1
        _gate.changed.notify_all()


def _in_child() -> None:
    global _gate
    _gate = _Gate()
    while _unpaused:
        _unpaused.pop().set_num_threads(1)  # one thread needs no pool
    for descriptor in _descriptors - {-1}:  # the number stays taken, for whoever closes it later
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _descriptors.clear()
    for renewable in list(_renewables):
        renewable.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
