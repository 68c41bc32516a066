"""Copy hits' files into a folder, without ever overwriting one."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from mmsearch.arguments import as_user_path, warn
from mmsearch.errors import InputError
from mmsearch.runtime.progress import progress_bar


class Copies(list[Path]):
    """The files of the folder that hold the hits. `new` counts those that this call made."""

    new = 0


def copy_files(paths: Sequence[Path | None], folder: Any, link: bool) -> Copies:
    target = as_user_path(folder, "The folder to copy to").absolute()
    sources = list(dict.fromkeys(path for path in paths if path and path.is_file()))
    if lacking := sum(not (path and path.is_file()) for path in paths):
        warn(
            f"{lacking:,} of {len(paths):,} hits were not copied, since they have no file or "
            "their drive is unplugged."
        )
    copies, place = Copies(), _link if link else _copy
    names: dict[str, Iterator[Path]] = {}  # so that many namesakes do not each try every number
    try:
        target.mkdir(parents=True, exist_ok=True)
        contents = _Contents(target, link)
        with progress_bar("Copying", total=len(sources), unit="file") as bar:
            for source in sources:
                if (copy := contents.same_as(source)) is None:
                    offered = names.setdefault(source.name, _numbered(target / source.name))
                    contents.add(copy := next(path for path in offered if place(source, path)))
                    copies.new += 1
                copies.append(copy)
                bar.update()
    except OSError as error:
        raise InputError(
            f"Cannot {'link' if link else 'copy'} to {target} ({error}). {copies.new:,} files were "
            "made. Name a folder that can be written and has room, and try again."
        ) from error
    copies[:] = dict.fromkeys(copies)
    return copies


class _Contents:
    """A folder's files by their bytes. One is read only when a file of its size is asked for."""

    def __init__(self, folder: Path, with_links: bool) -> None:
        self._unread: dict[int, list[Path]] = defaultdict(list)
        self._by_digest: dict[bytes, Path] = {}
        for path in sorted(folder.iterdir()):
            if path.is_file() and (with_links or not path.is_symlink()):
                self.add(path)

    def add(self, path: Path) -> None:
        self._unread[path.stat().st_size].append(path)

    def same_as(self, source: Path) -> Path | None:
        if (unread := self._unread.get(source.stat().st_size)) is None:
            return None
        for path in unread:
            with suppress(OSError):  # a file that cannot be read is no copy to rely on
                self._by_digest.setdefault(_digest(path), path)
        unread.clear()
        return self._by_digest.get(_digest(source))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def _link(source: Path, path: Path) -> bool:
    """False if the path is taken."""
    try:
        path.symlink_to(os.path.realpath(source))
    except FileExistsError:
        return False
    return True


def _copy(source: Path, path: Path) -> bool:
    """False if the path is taken."""
    with source.open("rb") as original:
        try:
            copy = path.open("xb")
        except (FileExistsError, IsADirectoryError):
            return False
        try:
            with copy:
                shutil.copyfileobj(original, copy)
        except BaseException:
            path.unlink()
            raise
    with suppress(OSError):  # some drives keep no times
        shutil.copystat(source, path)
    return True
