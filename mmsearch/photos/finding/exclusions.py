"""The patterns of `exclude=`."""

import fnmatch
import os
import re
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from mmsearch.errors import InputError

Patterns = Iterable[str | os.PathLike[str]]


class Exclusions:
    """Shell patterns, in any letter case. Each is tried on every tail of a file's or folder's path.

    So `Screenshots`, `*.gif` and `2019/scans` match at any depth, and `/scans` only at the top.
    An accent matches whether it is stored as part of its letter or after it, as macOS does.
    """

    def __init__(self, patterns: Patterns, folder: Path) -> None:
        expressions = []
        for given in patterns:
            if not isinstance(given, str | os.PathLike) or not os.fspath(given).strip("/"):
                raise InputError(f"exclude= takes patterns such as '*.gif', not {given!r}.")
            pattern = _composed(Path(os.path.expanduser(given))).removeprefix("**/")
            if os.fspath(given).startswith("./"):
                pattern = "/" + pattern
            # The folder's own name is plain text, whatever brackets it has.
            for base in {_composed(folder.absolute()), _composed(folder.resolve())}:
                if pattern.startswith(base + "/"):
                    pattern = pattern.removeprefix(base)
            depth = "" if pattern.startswith("/") else "(?s:.*/)"
            expressions += [depth + fnmatch.translate(pattern), f"{depth}{re.escape(pattern)}\\Z"]
        self._pattern = re.compile("|".join(expressions), re.IGNORECASE) if expressions else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __contains__(self, path: bytes) -> bool:
        if self._pattern is None:
            return False
        return bool(self._pattern.match("/" + normalize("NFC", os.fsdecode(path))))


def _composed(path: Path) -> str:
    return normalize("NFC", path.as_posix())
