"""Symbolic links give one file several paths, and a collection holds it under one of them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from mmsearch.catalog.records import FileRow, State
from mmsearch.catalog.roots import Roots, as_path, file_key, folder_key, folders_above, parent_of
from mmsearch.photos.files import PhotoFile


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


def real_keys(keys: Iterable[bytes]) -> set[bytes]:
    return set(map(resolver(), keys))


def other_names(folders: list[bytes], followed: set[bytes], roots: Roots) -> list[bytes]:
    """Where the links that were followed lead, and the known links into the same places."""
    reals = {*map(real_key, followed), *folders} - followed
    names = reals - set(folders)
    for root in roots:
        if reals and (real := real_key(root.path)) != root.path:
            if not reals.isdisjoint(folders_above(real)):
                names.add(root.path)
            names.update(root.path + each[len(real) :] for each in reals if each.startswith(real))
    walked = set(folders)
    return sorted(name for name in names if walked.isdisjoint(folders_above(name)))


def keep_one_name(
    files: dict[bytes, PhotoFile], followed: set[bytes], rows: Mapping[bytes, FileRow]
) -> dict[bytes, bytes]:
    """Drop from `files` all but one path of each file: its real one, or else the one that is held.

    Returns the path that was chosen for each real one. `files` may lack it, if it is held.
    """
    real_folder = cache(real_key)
    names = defaultdict(list)
    for key in files:
        if key in followed:
            names[real_key(key)].append(key)
        elif (real := real_folder(folder := parent_of(key))) != folder:
            names[real + key[len(folder) :]].append(key)

    def is_held(key: bytes) -> bool:
        return key in rows and rows[key].state == State.PRESENT

    chosen = {}
    for real, keys in names.items():
        chosen[real] = real if real in files or is_held(real) else max(sorted(keys), key=is_held)
        for key in keys:
            if key != chosen[real]:
                del files[key]
    return chosen
