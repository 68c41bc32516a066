"""Which folders are roots, and of what kind: they nest, and some are drives of their own."""

import os
from functools import cache

from mmsearch.catalog.records import State
from mmsearch.catalog.roots import WHOLE, Kind, folders_above, folders_of, name_of, parent_of
from mmsearch.ingest.scan import Scan

RootChange = tuple[int | None, Kind, bytes]  # a root or None for a new one, its kind, and its path


def roots_to_register(found: Scan, new: set[bytes]) -> list[RootChange]:
    """Each folder that was added becomes a root, and each new file must lie in one."""
    own = {root.path: root for root in found.roots if root.here}
    kinds = {path: root.kind for path, root in own.items()}
    filled, device = found.filled_folders, cache(_device)

    def owner(folder: bytes) -> bytes | None:
        return next((each for each in folders_above(folder) if kinds.get(each) in WHOLE), None)

    # An empty folder may be a mount point, and must not hide the root that belongs there.
    for folder in filter(filled.__contains__, found.targets.folders):
        if owner(folder) is None:
            kinds[folder] = "folder"
        elif kinds.get(folder, "files") == "files":
            kinds[folder] = "part"
    for folder in sorted({parent_of(key) for key in new}):
        if (holder := owner(folder)) is None:
            kinds.setdefault(folder, "files")
        elif device(folder) not in (None, device(holder)):
            # Another drive, mounted or linked inside the folder, can be unplugged on its own.
            inside = [each for each in folders_above(folder) if len(each) > len(holder)]
            kinds[[each for each in inside if device(each) == device(folder)][-1]] = "drive"
    for link in found.links:
        if link.endswith(b"/") and owner(link):  # a later `add` may name where it leads
            kinds.setdefault(link, "part")
    left = cache(lambda: _folders_left(found, new))
    for folder in [path for path, kind in kinds.items() if kind in ("folder", "inner")]:
        holder = owner(folder[:-1])
        if folder in filled:
            if device(folder) != device(holder or parent_of(folder) or folder):
                kinds[folder] = "drive"
            elif holder:
                kinds[folder] = "inner"
        elif holder in filled and new and folder in left():
            kinds[folder] = "part"  # it was emptied by hand, and not unplugged
    return [
        (own[path].number if path in own else None, kind, path)
        for path, kind in kinds.items()
        if path not in own or own[path].kind != kind
    ]


def _folders_left(found: Scan, new: set[bytes]) -> set[bytes]:
    """The folders of the photos that seem to have been moved: a new file has their name or time."""
    files = [(key, found.files[key]) for key in new]
    clues = {(file.size, clue) for key, file in files for clue in (name_of(key), file.mtime_ns)}
    return folders_of(
        key
        for key, row in found.rows.at.items()
        if key not in found.files
        and row.state == State.PRESENT
        and not clues.isdisjoint([(row.size, name_of(key)), (row.size, row.mtime_ns)])
    )


def _device(folder: bytes) -> int | None:
    try:
        return os.stat(folder).st_dev
    except OSError:
        return None
