"""The folders that were added, and where each lies on this machine.

Paths here are bytes with / between their parts, and a folder's ends in one.
"""

import os
import platform
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from stat import S_ISREG
from typing import Any, Literal, NamedTuple

from sqlalchemy import select

from mmsearch.catalog.database import Database
from mmsearch.catalog.records import Photo, StoredFile
from mmsearch.catalog.tables import locations, roots

# folder: added whole. Offline when it is absent or empty.
# drive:  likewise, and seen to be on another drive than the folder around it.
# inner:  added whole, and then seen to be a plain folder in another root. Offline only if absent.
# part:   added when it already lay inside a root, a link that was followed, or an empty
#         folder that has choices. Never offline.
# files:  holds files that were added one by one.
Kind = Literal["folder", "drive", "inner", "part", "files"]
WHOLE = ("folder", "drive")  # the kinds that record all the files beneath them


class Root(NamedTuple):
    number: int
    kind: Kind
    path: bytes
    here: bool  # else `path` is where another machine has it


def machine() -> str:
    return platform.node()


def file_key(path: Path) -> bytes:
    return os.fsencode(path.as_posix())


def folder_key(path: Path) -> bytes:
    return file_key(path).rstrip(b"/") + b"/"


def as_path(key: bytes) -> Path:
    return Path(os.fsdecode(key))


def parent_of(key: bytes) -> bytes:
    return key[: key.rstrip(b"/").rfind(b"/") + 1]


def name_of(key: bytes) -> bytes:
    return key.rpartition(b"/")[2]


def folders_of(keys: Iterable[bytes]) -> set[bytes]:
    """Every folder that has one of these files beneath it."""
    parents = {key.rpartition(b"/")[0] for key in keys}
    return {folder for parent in parents for folder in folders_above(parent + b"/")}


def folders_above(key: bytes) -> Iterator[bytes]:
    """From the innermost outwards. A folder counts as above itself."""
    end = len(key)
    while (end := key.rfind(b"/", 0, end)) >= 0:
        yield key[: end + 1]


def real_key(key: bytes) -> bytes:
    """The path without links. A folder's ends in / as it did."""
    real = as_path(os.path.realpath(key))
    return folder_key(real) if key.endswith(b"/") else file_key(real)


def resolver() -> Callable[[bytes], bytes]:
    """`real_key` for many files, which looks at each folder once."""
    real_folder = cache(real_key)

    def resolve(key: bytes) -> bytes:
        folder = parent_of(key)
        return real_key(key) if os.path.islink(key) else real_folder(folder) + key[len(folder) :]

    return resolve


def is_online(folder: bytes) -> bool:
    """A mount point without its drive is absent, or has nothing but hidden files."""
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(b".") for entry in entries)
    except OSError:
        return False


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


class Roots:
    """Roots may nest. A file is known by its whole path, whichever of them records it."""

    def __init__(
        self, listed: Iterable[Root], damaged: Callable[[str], Exception] = KeyError
    ) -> None:
        self._damaged = damaged
        self._by_number = {root.number: root for root in listed}
        self._by_path: dict[bytes, list[Root]] = {}
        for root in self:
            self._by_path.setdefault(root.path, []).append(root)
        self._paths = sorted(self._by_path)
        self._owners: dict[bytes, Root] = {}
        self._labels: dict[int, bytes] = {}

    def __iter__(self) -> Iterator[Root]:
        return iter(self._by_number.values())

    def __getitem__(self, number: int) -> Root:
        if number not in self._by_number:
            raise self._damaged(f"a photo lies in the folder {number!r}, which it does not list")
        return self._by_number[number]

    def __contains__(self, number: object) -> bool:
        return number in self._by_number

    def here(self) -> "Roots":
        return Roots(root for root in self if root.here)

    def above(self, key: bytes) -> list[Root]:
        """The roots that hold this file or folder, innermost first."""
        return [root for folder in folders_above(key) for root in self._by_path.get(folder, ())]

    def beneath(self, folder: bytes) -> list[Root]:
        """The roots at or inside this folder, outermost first."""
        after = folder[:-1] + b"0"  # the byte after /
        paths = self._paths[bisect_left(self._paths, folder) : bisect_left(self._paths, after)]
        return [root for path in paths for root in self._by_path[path]]

    def owner(self, key: bytes) -> Root:
        """The root under which a file is recorded."""
        if (folder := parent_of(key)) not in self._owners:
            above = self.above(folder)
            self._owners[folder] = next((r for r in above if r.kind in WHOLE), above[0])
        return self._owners[folder]

    def spans(self, folders: Iterable[bytes]) -> list[tuple[Root, bytes]]:
        """Everything beneath these folders, as roots and the start of the paths within them."""
        wanted = set(folders)
        outermost = sorted(each for each in wanted if wanted.isdisjoint(folders_above(each[:-1])))
        whole = [root for folder in outermost for root in self.beneath(folder)]
        parts = [
            (root, folder.removeprefix(root.path))
            for folder in outermost
            for root in self.above(folder[:-1])
        ]
        return [(root, b"") for root in whole] + parts

    def key_of(self, file: StoredFile) -> bytes:
        return self[file.root].path + file.path

    def path_of(self, photo: Photo) -> Path | None:
        return None if photo.file is None else as_path(self.key_of(photo.file))

    def label(self, file: StoredFile) -> bytes:
        """A file's path from the name of the outermost folder that was added."""
        if file.root not in self._labels:
            root = self[file.root]
            outermost = [root, *(r for r in self.above(root.path) if r.kind in WHOLE)][-1]
            self._labels[file.root] = root.path.removeprefix(parent_of(outermost.path))
        return self._labels[file.root] + file.path

    def canonical(self, path: Path) -> Path:
        """One spelling for a path: with links resolved, unless a walk goes through them."""
        given = Path(os.path.abspath(path.expanduser()))
        is_folder = os.path.isdir(given) or not os.path.exists(given)
        real = Path(os.path.realpath(given if is_folder else given.parent))
        real = real if is_folder else real / given.name
        through_link = not self.above(folder_key(real)) and self.above(folder_key(given))
        return given if through_link else real


ROOTS = (
    select(roots, locations.c.machine, locations.c.path)
    .join(locations)
    .order_by(locations.c.revision.desc())
)


def read_roots(database: Database) -> Roots:
    rows = database.rows(ROOTS)
    for number, *_, path in rows:
        if not isinstance(path, bytes) or b"\0" in path:
            raise database.damaged(f"the folder {number} has no path")
    return roots_from(rows, database.damaged)


def roots_from(rows: Iterable[Any], damaged: Callable[[str], Exception] = KeyError) -> Roots:
    kinds, elsewhere, own = {}, defaultdict(list), {}
    for number, kind, name, path in rows:
        kinds[number] = kind
        if name == machine():
            own[number] = path
        else:
            elsewhere[number].append(path)

    def guess(paths: list[bytes]) -> bytes:
        return next(filter(os.path.isdir, paths), paths[0])

    listed = (
        Root(number, kind, own.get(number) or guess(elsewhere[number]), number in own)
        for number, kind in sorted(kinds.items())
    )
    return Roots(listed, damaged)
