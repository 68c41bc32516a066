"""What `add` was given, and the photos that lie there now."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog.roots import Roots, as_path, file_key, folder_key, is_online, parent_of
from mmsearch.errors import InputError
from mmsearch.photos import formats
from mmsearch.photos.exclusions import Exclusions
from mmsearch.photos.files import Known, Recorded, Walk
from mmsearch.photos.walk import find_files, walk


@dataclass(frozen=True)
class Targets:
    folders: list[bytes]  # outermost first
    files: list[bytes]
    exclude: list[Any]


def check_targets(paths: Any, exclude: Any, roots: Roots, own_folder: Path) -> Targets:
    folders, files = set(), set()
    own = Path(os.path.realpath(own_folder))
    for given in as_list(paths):
        path = roots.canonical(as_user_path(given, "A folder or file to add"))
        if path == own:
            raise InputError(
                f"{path} is the collection's own folder. Keep the collection elsewhere, as in "
                "Collection('indexes/holiday').add('~/Pictures')."
            )
        if os.path.isdir(path) or _may_be_offline(folder_key(path), roots):
            folders.add(folder_key(path))
        elif os.path.lexists(path):
            files.add(file_key(path))
        else:
            raise InputError(f"{path} does not exist. Check the path, and plug in its drive.")
    patterns = [] if exclude is None else as_list(exclude)
    Exclusions(patterns, own)  # refuses a bad pattern
    return Targets(sorted(folders), sorted(_with_developed_twins(files)), patterns)


def find_photos(
    targets: Targets, own_folder: Path, known: Mapping[bytes, Recorded]
) -> list[tuple[bytes, Walk]]:
    """Each walk, with the folder that its paths start from."""
    walks = []
    for folder in targets.folders:
        if os.path.isdir(folder):
            within = _within(folder, known)
            found = walk(as_path(folder), exclude=targets.exclude, skip=[own_folder], known=within)
            walks.append((folder, found))
    named: dict[bytes, list[bytes]] = {}
    for key in targets.files:
        named.setdefault(folder := parent_of(key), []).append(key[len(folder) :])
    for folder, names in named.items():
        found = find_files(
            as_path(folder), names, exclude=targets.exclude, known=_within(folder, known)
        )
        walks.append((folder, found))
    return walks


def _within(folder: bytes, known: Mapping[bytes, Recorded]) -> Known:
    return lambda path: known.get(folder + path)


def _may_be_offline(key: bytes, roots: Roots) -> bool:
    if os.path.exists(key[:-1]):
        return False
    related = (root for root, _ in roots.spans([key]) if root.kind != "part")
    return any(not is_online(root.path) for root in related)


def _with_developed_twins(files: set[bytes]) -> set[bytes]:
    """Naming a RAW file names its JPEG, since the two are one photo."""
    folders: dict[bytes, list[bytes]] = {}
    for key in files:
        if formats.suffix_of(key) in formats.RAW:
            folders.setdefault(folder := parent_of(key), []).append(key[len(folder) :])
    return files | {
        folder + file.path
        for folder, names in folders.items()
        for file in find_files(as_path(folder), names).files
    }
