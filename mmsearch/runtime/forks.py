"""What lets a forked worker go on using mmsearch, whatever its parent's threads were doing.

A child has only the thread that forked. Locks that the others held would never be released, and
OpenMP would wait for threads that are gone. CUDA cannot be used there at all.
"""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from mmsearch.errors import CollectionError, ModelError

LONGEST_POSTPONEMENT = 10.0  # seconds
POLL_SECONDS = 0.005
FORKED_AFTER_CUDA = (
    "This process was forked after CUDA had started, and so cannot use the GPU. Load the model and "
    "call warm_up() in each worker, not before the fork, as examples/service.py does. Or start "
    "workers with multiprocessing's 'spawn', or pass device='cpu'."
)
_OMP_PAUSE_SOFT = 1
Value = TypeVar("Value")

_renewables: WeakSet[Any] = WeakSet()
_descriptors: set[int] = set()
_cuda_owner: int | None = None  # the process in which CUDA had started, at the time of a fork


def renew_in_children(renewable: Any) -> None:
    """Have its `after_fork()` called in each child."""
    _renewables.add(renewable)


def this_thread() -> tuple[int, int]:
    """A forked child is not the thread that forked it."""
    return os.getpid(), threading.get_ident()


def lost_cuda() -> bool:
    return _cuda_owner not in (None, os.getpid())


def check_gpu(device_type: str) -> None:
    if device_type == "cuda" and lost_cuda():
        raise ModelError(FORKED_AFTER_CUDA)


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


class cached_property(Generic[Value]):
    """Python 3.11's own has one lock for all instances, which a child may find held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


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
    from filelock import Timeout, lock_descriptor, unlock_descriptor

    deadline = time.monotonic() + seconds
    with file.open("ab") as opened, closed_in_children(opened.fileno()):
        while not lock_descriptor(opened.fileno(), blocking=False):
            if seconds >= 0 and time.monotonic() >= deadline:
                raise Timeout(str(file))
            time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            unlock_descriptor(opened.fileno())


class _Gate:
    """Counts the threads that are inside `postponed`, and keeps new ones out during a fork."""

    def __init__(self, torn: bool = False) -> None:
        self.changed = threading.Condition()
        self.inside: Counter[int] = Counter()
        self.forks = 0
        self.torn = torn  # this process was forked while another thread was inside

    def is_clear(self) -> bool:
        return self.inside.keys() <= {threading.get_ident()}


_gate = _Gate()


@contextmanager
def postponed() -> Iterator[None]:
    """Make other threads' forks wait, for SQLite, which has locks of its own. It may be nested."""
    gate, thread = _gate, threading.get_ident()
    if gate.torn:
        raise CollectionError(
            "This process was forked during another thread's long use of SQLite, and so cannot "
            "safely open a collection. Fork before such work starts, or use 'spawn'."
        )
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
    global _cuda_owner
    with _gate.changed:
        _gate.forks += 1
        _gate.changed.wait_for(_gate.is_clear, LONGEST_POSTPONEMENT)
    if "torch" in sys.modules or "faiss" in sys.modules:
        _end_openmp_threads()
    # torch may be absent, or half imported by another thread.
    if not _cuda_owner and getattr(sys.modules.get("torch.cuda"), "is_initialized", bool)():
        _cuda_owner = os.getpid()


def _end_openmp_threads() -> None:
    """End this thread's pool. Parent and child each start a new one when they next need it."""
    from threadpoolctl import ThreadpoolController

    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(runtime.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_SOFT)


def _in_parent() -> None:
    with _gate.changed:
        _gate.forks -= 1
        _gate.changed.notify_all()


def _in_child() -> None:
    global _gate
    _gate = _Gate(torn=_gate.torn or not _gate.is_clear())
    while _descriptors:  # each number stays taken, for whoever closes it later
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), _descriptors.pop(), inheritable=False)
    for renewable in list(_renewables):
        renewable.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
