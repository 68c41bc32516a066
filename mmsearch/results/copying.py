"""Copy hits' files into a folder, without ever overwriting one."""

import filecmp
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from mmsearch.arguments import as_user_path, warn
from mmsearch.errors import InputError
from mmsearch.runtime.progress import progress_bar


def copy_files(paths: Sequence[Path | None], folder: Any) -> list[Path]:
    """A file that the folder already has, byte for byte, is not copied again."""
    target = as_user_path(folder, "The folder to copy to").absolute()
    sources = list(dict.fromkeys(path for path in paths if path and path.is_file()))
    if lacking := sum(not (path and path.is_file()) for path in paths):
        warn(
            f"{lacking:,} of {len(paths):,} hits were not copied, since they have no file or "
            "their drive is unplugged."
        )
    copies: list[Path] = []
    names: dict[str, Iterator[Path]] = {}  # so that a name is offered once, even to twins
    try:
        target.mkdir(parents=True, exist_ok=True)
        with progress_bar("Copying", total=len(sources), unit="file") as bar:
            for source in sources:
                offered = names.setdefault(source.name, _numbered(target / source.name))
                copies.append(next(path for path in offered if _copied(source, path)))
                bar.update()
    except OSError as error:
        raise InputError(
            f"Cannot copy to {target} ({error}). {len(copies):,} files were copied. Name a folder "
            "that can be written and has room, and copy again."
        ) from error
    return copies


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def _copied(source: Path, path: Path) -> bool:
    """False if another file has that path."""
    with source.open("rb") as original:
        try:
            copy = path.open("xb")
        except (FileExistsError, IsADirectoryError):
            return path.is_file() and filecmp.cmp(source, path, shallow=False)
        try:
            with copy:
                shutil.copyfileobj(original, copy)
        except BaseException:
            path.unlink()
            raise
    with suppress(OSError):  # some drives keep no times
        shutil.copystat(source, path)
    return True
