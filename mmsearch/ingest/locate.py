"""Keep the roots true: folders are added, nest, are drives, and turn up under new host names."""

import os
from dataclasses import replace
from functools import cache

import numpy as np

from mmsearch.arguments import DUPLICATE_SIMILARITY
from mmsearch.catalog import parts, photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import WHOLE, as_path, folders_above, is_online, parent_of, read_roots
from mmsearch.errors import PhotoError
from mmsearch.ingest.destination import Destination, RootChange, save_roots
from mmsearch.ingest.moves import (
    OPENED,
    Sample,
    folders_left,
    lying_in,
    sample_of,
)
from mmsearch.ingest.read_texts import forget_other_languages
from mmsearch.ingest.scan import Scan, scan
from mmsearch.ingest.targets import read_choices, save_choices
from mmsearch.photos.source import as_shown


def adopt_roots(destination: Destination, found: Scan) -> Scan:
    """Take on the roots that lie here just where they lay under another host name."""
    catalog, adopted = destination.catalog, list[RootChange]()
    proven: set[bytes] = set()  # what lies inside these needs no proof of its own
    for root in sorted((each for each in found.roots if not each.here), key=lambda r: r.path):
        if proven.isdisjoint(folders_above(root.path)):
            if not is_online(root.path):
                continue
            if sample := sample_of(catalog, root):
                if not _is_same_library(destination, found, root.path, sample):
                    continue
                proven.add(root.path)
        adopted.append((root.number, root.kind, root.path))
    save_roots(catalog, adopted)
    return scan(catalog, found.targets, found) if adopted else found


def register_roots(catalog: Catalog, found: Scan) -> Scan:
    """Each folder that was added becomes a root, and remembers its choices."""
    save_roots(catalog, _roots_to_register(found))
    stored = read_choices(catalog, read_roots(catalog.database).here())
    forget_other_languages(catalog, found, stored)
    save_choices(catalog, stored, found.targets.applied_to(stored))
    return replace(found, roots=read_roots(catalog.database))


def _is_same_library(destination: Destination, found: Scan, folder: bytes, sample: Sample) -> bool:
    """Two machines may keep different photos at one path, and under the same names."""
    if lying_in(folder, sample):
        return True
    stamps = {(f.size, f.mtime_ns) for key, f in found.files.items() if key.startswith(folder)}
    if 2 * sum((file.size, file.mtime_ns) in stamps for _, file in sample) > len(sample):
        return True  # its files were renamed
    return _look_the_same(destination, found, folder, sample)


def _look_the_same(destination: Destination, found: Scan, folder: bytes, sample: Sample) -> bool:
    """A tool that writes tags changes every file's bytes, but neither names nor pixels."""
    named = [(photo, key) for photo, file in sample if os.path.isfile(key := folder + file.path)]
    if 2 * len(named) <= len(sample):
        return False
    database, dimension = destination.catalog.database, destination.catalog.revision().dimension

    def stored(number: int) -> np.ndarray:
        return photos.vectors(database, [number], dimension)[1].sum(axis=0)

    def looks_as_before(photo: Photo, key: bytes) -> bool:
        if row := found.rows.at.get(key):
            now = stored(row.number)
        elif not found.new():
            return False  # an `add` that finds nothing new loads no model
        else:
            seconds = parts.times(database, [photo]).get(photo.number, {}).get(0)
            shown = as_shown(as_path(key), photo.file_metadata, seconds)
            try:
                [now] = destination.load_encoder().encode_images([shown])
            except PhotoError:
                return False
        return now @ stored(photo.number) >= DUPLICATE_SIMILARITY

    opened = named[:OPENED]
    return 2 * sum(looks_as_before(*each) for each in opened) > len(opened)


def _roots_to_register(found: Scan) -> list[RootChange]:
    """Each new file must lie in a root. `catalog/roots.py` explains their kinds."""
    own = {root.path: root for root in found.roots if root.here}
    kinds = {path: root.kind for path, root in own.items()}
    filled, device, new = found.listing.filled_folders, cache(_device), found.new()

    def owner(folder: bytes) -> bytes | None:
        return next((each for each in folders_above(folder) if kinds.get(each) in WHOLE), None)

    # An empty folder may be a mount point, and must not hide the root that belongs there.
    for folder in sorted(found.targets.folders & filled):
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
    for link in found.listing.links:
        if link.endswith(b"/") and owner(link):  # a later `add` may name where it leads
            kinds.setdefault(link, "part")
    left = cache(lambda: folders_left(found))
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


def _device(folder: bytes) -> int | None:
    try:
        return os.stat(folder).st_dev
    except OSError:
        return None
