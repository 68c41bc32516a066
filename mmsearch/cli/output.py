"""Results go to standard output and everything else to standard error, all of it as plain text."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmsearch.display.text import printable


def row(*cells: object) -> None:
    line = "\t".join(map(printable, cells))
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding))


def note(message: str) -> None:
    print(printable(" ".join(message.split("\n"))), file=sys.stderr)


def print_json(value: Any) -> None:
    """ASCII only, so that any file name survives and none can steer a terminal."""
    print(json.dumps(value, indent=2, default=str))


def print_terminated(name: Path | str) -> None:
    """A name's exact bytes and a NUL, for `xargs -0`."""
    if sys.stdout.isatty():
        row(name)
    else:
        sys.stdout.buffer.write(os.fsencode(name) + b"\0")


@contextmanager
def if_interrupted(advice: str = "Run the same command to finish.") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(advice)
        raise


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
