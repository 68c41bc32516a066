"""Progress bars, only where a person is watching."""

import os
import sys
import threading
from typing import Any
from weakref import WeakSet

from tqdm import tqdm


class _Bar(tqdm):
    """tqdm's own lock is shared with forked workers: one killed holding it would hang the rest."""

    monitor_interval = 0
    _instances: "WeakSet[_Bar]"

    @classmethod
    def start_afresh(cls) -> None:
        cls.set_lock(threading.RLock())
        cls._instances = WeakSet()


_Bar.start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Bar.start_afresh)


def progress_bar(description: str, *, total: int | None, unit: str) -> "tqdm[Any]":
    """A bar that appears once the work has taken a second."""
    # A notebook paints standard error pink, even the blank line that a finished bar leaves.
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return _Bar(
        desc=description,
        total=total,
        unit=unit,
        file=sys.stdout if in_notebook else None,
        disable=not watched,
        delay=1,
        miniters=1,
        leave=False,
    )
