"""Symbolic links give one file several paths, and a collection holds it under one of them."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from mmsearch.catalog.database import Database
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import Roots, as_path, file_key, folder_key, folders_above, parent_of
from mmsearch.ingest.scan import Places, Rows, Scan, by_path, find_named, read_rows


def with_one_path_each(database: Database, found: Scan) -> Scan:
    """The scan with one path for each file, and with the rows of its other paths."""
    given = {*found.targets.folders, *map(parent_of, found.targets.files)}
    followed = found.links.union(filter(is_linked, given))
    folders = {key for key in followed if key.endswith(b"/")} - (given - found.targets.walked)
    beyond = Places(
        _other_names(found.targets.walked, folders, found.roots.here()),
        list(map(resolver(), [*(found.links - folders), *found.scope.files])) if followed else [],
    )
    rows = read_rows(database, found.roots, beyond, found.rows)
    scope = Places(found.scope.folders + beyond.folders, found.scope.files + beyond.files)
    if not followed:
        return replace(found, scope=scope, rows=rows)
    names = _names_by_real_path(found)
    linked = _chosen(found, rows, names)
    dropped = {key for real, keys in names.items() for key in keys if key != linked[real]}
    files = {key: file for key, file in found.files.items() if key not in dropped}
    files |= by_path(find_named(set(linked.values()).difference(files), [], rows, lambda _: True))
    return replace(found, files=files, scope=scope, rows=rows, linked=linked)


def real_key(key: bytes) -> bytes:
    """The path without links. A folder's ends in / as it did."""
    real = as_path(os.path.realpath(key))
    return folder_key(real) if key.endswith(b"/") else file_key(real)


def is_linked(key: bytes) -> bool:
    return real_key(key) != key


def resolver() -> Callable[[bytes], bytes]:
    """`real_key` for many files, which looks at each folder once."""
    real_folder = cache(real_key)

    def resolve(key: bytes) -> bytes:
        folder = parent_of(key)
        return real_key(key) if os.path.islink(key) else real_folder(folder) + key[len(folder) :]

    return resolve


def _other_names(walked: frozenset[bytes], followed: set[bytes], roots: Roots) -> list[bytes]:
    """Where the links that were followed lead, and the known links into the same places."""
    reals = {*map(real_key, followed), *walked} - followed
    names = set(reals)
    for root in roots:
        if reals and (real := real_key(root.path)) != root.path:
            if not reals.isdisjoint(folders_above(real)):
                names.add(root.path)
            names.update(root.path + each[len(real) :] for each in reals if each.startswith(real))
    return sorted(name for name in names if walked.isdisjoint(folders_above(name)))


def _names_by_real_path(found: Scan) -> dict[bytes, list[bytes]]:
    """Of the files that were reached through a link."""
    real_folder, names = cache(real_key), defaultdict(list)
    for key in found.files:
        if key in found.links:
            names[real_key(key)].append(key)
        elif (real := real_folder(folder := parent_of(key))) != folder:
            names[real + key[len(folder) :]].append(key)
    return names


def _chosen(found: Scan, rows: Rows, names: dict[bytes, list[bytes]]) -> dict[bytes, bytes]:
    """A file goes by its real path if that was added, or else by the link that is already held."""

    def is_held(key: bytes) -> bool:
        return key in rows.at and rows.at[key].state == State.PRESENT

    resolve = resolver()
    unseen = {resolve(key): key for key in sorted(rows.at.keys() - found.files) if is_held(key)}

    def choose(real: bytes, keys: list[bytes]) -> bytes:
        if real in found.files or is_held(real):
            return real
        keys = sorted(keys, key=lambda key: (key in found.links, key))
        return next(filter(is_held, keys), unseen.get(real, keys[0]))

    return {real: choose(real, keys) for real, keys in names.items()}
