"""Keep the roots true: new folders, mounted drives, and libraries that have moved."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import probe
from mmsearch.catalog.records import Photo, StoredFile
from mmsearch.catalog.roots import (
    Kind,
    Root,
    Roots,
    as_path,
    folders_above,
    is_online,
    parent_of,
    read_roots,
)
from mmsearch.errors import PhotoError
from mmsearch.ingest.survey import File, Survey
from mmsearch.ingest.targets import Targets

SAMPLED, PROBED = 32, 3  # files that are looked for, and looked into, to recognise a library


@dataclass(frozen=True)
class Relocation:
    photos: set[int] = field(default_factory=set)
    retimed: set[int] = field(default_factory=set)  # roots whose copy did not keep files' times


def adopt_roots(catalog: Catalog, roots: Roots) -> Roots:
    """Take up the roots that lie here just where another machine has them."""

    def is_here(root: Root) -> bool:
        sample = photos.sample(catalog.database, root, SAMPLED)
        return not sample or bool(_lying_in(root.path, sample))

    adopted = [root for root in roots if not root.here and is_online(root.path) and is_here(root)]
    return _saved(catalog, roots, [(root.number, root.kind, root.path) for root in adopted])


def relocate_roots(
    catalog: Catalog, roots: Roots, targets: Targets, survey: Survey
) -> tuple[Roots, Relocation]:
    """Move each root that is offline, or not on this machine, to where its files have turned up."""
    relocation = Relocation()
    new = [file for file in survey.unknown if file.photo is None]
    away = [
        r for r in roots if new and (not r.here or r in survey.offline or not is_online(r.path))
    ]
    by_name = defaultdict(list)
    for file in new if away else ():
        by_name[file.key.rpartition(b"/")[2], file.size].append(file.key)
    moves: dict[int, bytes] = {}
    for root in sorted(away, key=lambda root: root.path):
        if root.number in moves or root.kind != "folder":
            continue
        sample = photos.sample(catalog.database, root, SAMPLED)
        places = [photo.file for photo in sample if photo.file]
        votes = Counter(
            key.removesuffix(place.path)
            for place in places
            for key in by_name[place.path.rpartition(b"/")[2], place.size]
            if key.endswith(b"/" + place.path)
        )
        above = [each for folder in targets.folders for each in folders_above(folder)]
        for folder in dict.fromkeys([*(each for each, _ in votes.most_common(3)), *above]):
            lying = _lying_in(folder, sample)
            free = folder not in moves.values() and _is_free(catalog, roots.here(), root, folder)
            if 2 * len(lying) > len(sample) and free and _same_bytes(catalog, folder, lying):
                for inner in roots:
                    path = folder + inner.path.removeprefix(root.path)
                    if inner.path.startswith(root.path) and inner in away and os.path.isdir(path):
                        moves[inner.number] = path
                if 2 * sum(on_time for _, _, on_time in lying) < len(lying):
                    relocation.retimed.update(moves)
                break
    for number in moves:
        beneath = photos.numbers_beneath(
            catalog.database, Roots([roots[number]]), [roots[number].path]
        )
        relocation.photos.update(beneath.tolist())
    return _saved(
        catalog, roots, [(n, roots[n].kind, path) for n, path in moves.items()]
    ), relocation


def register_roots(
    catalog: Catalog, roots: Roots, folders: Iterable[bytes], files: list[File]
) -> Roots:
    """Make sure that each of these folders is a root, and that each file lies in one."""
    own = {root.path: root for root in roots if root.here}
    kinds = {path: root.kind for path, root in own.items()}
    changes: dict[bytes, Kind] = {}

    def owner(folder: bytes) -> bytes | None:
        return next((each for each in folders_above(folder) if kinds.get(each) == "folder"), None)

    for folder in folders:
        if kinds.get(folder, "files") == "files" or owner(folder) is None:
            kinds[folder] = changes[folder] = "part" if owner(folder) else "folder"
    for folder in sorted({parent_of(file.key) for file in files}):
        if (holder := owner(folder)) is None:
            if folder not in kinds:
                kinds[folder] = changes[folder] = "files"
        elif (device := _device(folder)) not in (None, _device(holder)):
            # Another drive, mounted or linked inside the folder, can be unplugged on its own.
            inside = [each for each in folders_above(folder) if len(each) > len(holder)]
            top = [each for each in inside if _device(each) == device][-1]
            kinds[top] = changes[top] = "folder"
    saved = [(own[p].number if p in own else None, kind, p) for p, kind in changes.items()]
    return _saved(catalog, roots, saved)


def _saved(catalog: Catalog, roots: Roots, changes: list[tuple[int | None, Kind, bytes]]) -> Roots:
    if not changes:
        return roots
    with catalog.write() as writer:
        for change in changes:
            writer.save_root(*change)
    return read_roots(catalog.database)


def _lying_in(folder: bytes, sample: list[Photo]) -> list[tuple[Photo, StoredFile, bool]]:
    """Those that have a file of their name and size there, and whether it has their time too."""
    found = []
    for photo in sample:
        place = photo.file
        if place and (status := _status(folder + place.path)) and status.st_size == place.size:
            found.append((photo, place, status.st_mtime_ns == place.mtime_ns))
    return found


def _same_bytes(
    catalog: Catalog, folder: bytes, lying: list[tuple[Photo, StoredFile, bool]]
) -> bool:
    try:
        return all(
            probe(as_path(folder + place.path))
            == photos.content_probe(catalog.database, photo.content)
            for photo, place, _ in lying[:PROBED]
        )
    except PhotoError:
        return False


def _is_free(catalog: Catalog, roots: Roots, moving: Root, folder: bytes) -> bool:
    """Inside or around another root's photos, files move one by one instead."""
    others = Roots(root for root in roots if not root.path.startswith(moving.path))
    inside = any(root.kind == "folder" for root in others.above(folder[:-1]))
    return not inside and not len(photos.numbers_beneath(catalog.database, others, [folder]))


def _device(folder: bytes) -> int | None:
    return status.st_dev if (status := _status(folder)) else None


def _status(key: bytes) -> os.stat_result | None:
    try:
        return os.stat(key)
    except OSError:
        return None
