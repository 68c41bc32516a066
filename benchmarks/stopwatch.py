"""Wall-clock time of one call, and the CPU that it was taken on."""

import platform
import re
import time
from collections.abc import Callable
from pathlib import Path


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return found[1] if found else platform.processor()
