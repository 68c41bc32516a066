"""What `add` was given, and the photos that lie there now."""

import os
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog.roots import Roots, as_path, file_key, folder_key, is_online, parent_of
from mmsearch.errors import InputError, PhotoError
from mmsearch.photos import formats
from mmsearch.photos.walk import Exclusions, Walk, find_file, walk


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
    targets: Targets, own_folder: Path, known: Container[bytes]
) -> list[tuple[bytes, Walk]]:
    """Each walk, with the folder that its paths start from."""
    walks = []
    for folder in targets.folders:
        if os.path.isdir(folder):
            within = _Within(folder, known)
            found = walk(as_path(folder), exclude=targets.exclude, skip=[own_folder], known=within)
            walks.append((folder, found))
    named: dict[bytes, Walk] = {}
    raw_names = cache(lambda folder: _by_stem(folder, formats.RAW))
    exclusions = cache(lambda folder: Exclusions(targets.exclude, as_path(folder)))
    for key in targets.files:
        folder = parent_of(key)
        name, result = key[len(folder) :], named.setdefault(folder, Walk())
        if name in exclusions(folder):
            continue
        try:
            file = find_file(as_path(key))
        except PhotoError as error:
            result.unreadable.append((name, error.reason))
            continue
        if formats.suffix_of(name) in formats.DEVELOPED:
            file = file._replace(raw_twin=raw_names(folder).get(_stem(name)))
        result.files.append(file)
    return [*walks, *named.items()]


@dataclass(frozen=True)
class _Within:
    folder: bytes
    keys: Container[bytes]

    def __contains__(self, path: Any) -> bool:
        return self.folder + path in self.keys


def _may_be_offline(key: bytes, roots: Roots) -> bool:
    if os.path.exists(key[:-1]):
        return False
    related = (root for root, _ in roots.spans([key]) if root.kind != "part")
    return any(not is_online(root.path) for root in related)


def _with_developed_twins(files: set[bytes]) -> set[bytes]:
    """Naming a RAW file names its JPEG, since the two are one photo."""
    developed = cache(lambda folder: _by_stem(folder, formats.DEVELOPED))

    def shown(key: bytes) -> bytes:
        folder = parent_of(key)
        is_raw = formats.suffix_of(key) in formats.RAW
        twin = is_raw and developed(folder).get(_stem(key[len(folder) :]))
        return folder + twin if twin else key

    return set(map(shown, files))


def _by_stem(folder: bytes, suffixes: frozenset[bytes]) -> dict[bytes, bytes]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return {}
    return {_stem(name): name for name in names if formats.suffix_of(name) in suffixes}


def _stem(name: bytes) -> bytes:
    return os.path.splitext(name)[0].lower()
