"""Tell a file that is gone from one that is only out of reach."""

import os
from collections.abc import Callable
from functools import cache
from stat import S_ISREG

from mmsearch.catalog.roots import parent_of


def gone_test() -> Callable[[bytes], bool]:
    """Whether a file is certainly no longer there. One that cannot be reached is not gone."""

    @cache
    def names(folder: bytes) -> frozenset[bytes]:
        try:
            return frozenset(os.listdir(folder))
        except OSError:
            return frozenset()

    @cache
    def lowered(folder: bytes) -> frozenset[bytes]:
        return frozenset(name.lower() for name in names(folder))

    def respelt(key: bytes) -> bool:
        """Where letter case does not count, a renamed file still answers to its old name."""
        folder = parent_of(key)
        name = key[len(folder) :].rstrip(b"/")
        return bool(folder) and name not in names(folder) and name.lower() in lowered(folder)

    def is_gone(key: bytes) -> bool:
        try:
            return not S_ISREG(os.stat(key).st_mode) or any(map(respelt, (key, parent_of(key))))
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    return is_gone
