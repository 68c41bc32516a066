"""Locate: keep the roots true. Folders are added, nest, move, and turn up under new host names."""

import os
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from mmsearch.arguments import DUPLICATE_SIMILARITY
from mmsearch.catalog import parts, photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import quick_hash
from mmsearch.catalog.records import Photo, StoredFile
from mmsearch.catalog.roots import (
    WHOLE,
    Root,
    Roots,
    as_path,
    folders_above,
    is_online,
    name_of,
    read_roots,
)
from mmsearch.errors import PhotoError
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.links import with_one_path_each
from mmsearch.ingest.nesting import RootChange, roots_to_register
from mmsearch.ingest.scan import Scan, read_rows
from mmsearch.photos.source import as_shown

SAMPLED, OPENED = 32, 3  # files that are looked for, and looked into, to recognise a library

Sample = list[tuple[Photo, StoredFile]]


def locate(destination: Destination, found: Scan) -> Scan:
    """Save where each root lies now. Returns the scan with those roots, and their rows."""
    catalog = destination.catalog
    if adopted := _adopted(destination, found):
        found = _with_roots(catalog, found, adopted)
    found = with_one_path_each(catalog.database, found)
    new = found.files.keys() - found.rows.at.keys()
    moves, retimed = _moves(catalog, found, new)
    if moves:
        relocated = _photos_of(catalog, [found.roots[number] for number, _, _ in moves if number])
        found = replace(found, relocated=relocated, retimed=_photos_of(catalog, retimed))
        found = _with_roots(catalog, found, moves)
        new = found.files.keys() - found.rows.at.keys()
    return replace(found, roots=_saved(catalog, found.roots, roots_to_register(found, new)))


def _adopted(destination: Destination, found: Scan) -> list[RootChange]:
    """The roots that lie here just where they lay under another host name."""
    adopted: list[RootChange] = []
    proven: set[bytes] = set()  # what lies inside these needs no proof of its own
    for root in sorted((each for each in found.roots if not each.here), key=lambda r: r.path):
        if proven.isdisjoint(folders_above(root.path)):
            if not is_online(root.path):
                continue
            if sample := _sample(destination.catalog, root):
                if not _is_same_library(destination, found, root.path, sample):
                    continue
                proven.add(root.path)
        adopted.append((root.number, root.kind, root.path))
    return adopted


def _is_same_library(destination: Destination, found: Scan, folder: bytes, sample: Sample) -> bool:
    """Two machines may keep different photos at one path, and under the same names."""
    if _lying_in(folder, sample):
        return True
    within = [(key, file) for key, file in found.files.items() if key.startswith(folder)]
    stamps = {(file.size, file.mtime_ns) for _, file in within}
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
        elif found.files.keys() <= found.rows.at.keys():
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


def _moves(catalog: Catalog, found: Scan, new: set[bytes]) -> tuple[list[RootChange], list[Root]]:
    """Where the roots that are offline, or not on this machine, have turned up.

    Also returns those of them whose files did not keep their times.
    """
    if not new:
        return [], []
    away = [r for r in found.roots if not r.here or found.is_offline(r) or not is_online(r.path)]
    by_name = defaultdict(list)
    for key in sorted(new) if away else ():
        by_name[name_of(key), found.files[key].size].append(key)
    moves: dict[int, RootChange] = {}
    retimed: set[int] = set()
    above = [each for folder in found.targets.folders for each in folders_above(folder)]
    for root in sorted(away, key=lambda root: root.path):
        if root.number in moves or root.kind in ("part", "files"):
            continue
        sample = _sample(catalog, root)
        votes = Counter(
            key.removesuffix(file.path)
            for _, file in sample
            for key in by_name[name_of(file.path), file.size]
            if key.endswith(b"/" + file.path)
        )
        for folder in dict.fromkeys([*(each for each, _ in votes.most_common(3)), *above]):
            lying = _lying_in(folder, sample)
            if (
                2 * len(lying) > len(sample)
                and all(folder != path for _, _, path in moves.values())
                and _is_free(catalog, found.roots.here(), root, folder)
                and _same_bytes(catalog, folder, lying)
            ):
                for inner in away:
                    path = folder + inner.path.removeprefix(root.path)
                    if inner.path.startswith(root.path) and os.path.isdir(path):
                        moves[inner.number] = (inner.number, inner.kind, path)
                moves[root.number] = (root.number, "folder", folder)
                times = [os.stat(folder + f.path).st_mtime_ns == f.mtime_ns for _, f in lying]
                if 2 * sum(times) < len(times):
                    retimed.update(moves)
                break
    return list(moves.values()), [found.roots[number] for number in retimed]


def _photos_of(catalog: Catalog, roots: list[Root]) -> frozenset[int]:
    numbers = photos.numbers_beneath(catalog.database, Roots(roots), [each.path for each in roots])
    return frozenset(numbers.tolist())


def _with_roots(catalog: Catalog, found: Scan, changes: list[RootChange]) -> Scan:
    roots = _saved(catalog, found.roots, changes)
    return replace(found, roots=roots, rows=read_rows(catalog.database, roots, found.scope))


def _saved(catalog: Catalog, roots: Roots, changes: list[RootChange]) -> Roots:
    if not changes:
        return roots
    with catalog.write() as writer:
        for change in changes:
            writer.save_root(*change)
    return read_roots(catalog.database)


def _sample(catalog: Catalog, root: Root) -> Sample:
    sample = photos.sample(catalog.database, root, SAMPLED)
    return [(photo, photo.file) for photo in sample if photo.file]


def _lying_in(folder: bytes, sample: Sample) -> Sample:
    """Those that have a file of their name and size there."""
    return [(photo, file) for photo, file in sample if _size(folder + file.path) == file.size]


def _same_bytes(catalog: Catalog, folder: bytes, lying: Sample) -> bool:
    opened = lying[:OPENED]
    known = photos.fingerprints(catalog.database, [photo.content for photo, _ in opened])
    try:
        return all(
            quick_hash(as_path(folder + file.path)) == known[photo.content].quick_hash
            for photo, file in opened
        )
    except PhotoError:
        return False


def _is_free(catalog: Catalog, roots: Roots, moving: Root, folder: bytes) -> bool:
    """Inside or around another root's photos, files move one by one instead."""
    others = Roots(root for root in roots if not root.path.startswith(moving.path))
    inside = any(root.kind in WHOLE for root in others.above(folder[:-1]))
    return not inside and not len(photos.numbers_beneath(catalog.database, others, [folder]))


def _size(key: bytes) -> int | None:
    try:
        return os.stat(key).st_size
    except OSError:
        return None
