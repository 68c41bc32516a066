"""Progress bars: on standard error, and only where a person is watching."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, *, total: int | None, unit: str) -> "tqdm[Any]":
    """A bar that appears once the work has taken a second."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(desc=description, total=total, unit=unit, disable=not watched, delay=1, leave=False)
