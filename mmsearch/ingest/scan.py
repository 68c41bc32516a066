"""Scan: list the photos in the places that were added, on disk and in the catalogue.

Symbolic links give one file several paths, and a collection holds it under one of them.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import Database
from mmsearch.catalog.records import FileRow, State
from mmsearch.catalog.roots import (
    Root,
    Roots,
    as_path,
    folders_above,
    folders_of,
    is_online,
    name_of,
    parent_of,
    read_roots,
    real_key,
    resolver,
)
from mmsearch.ingest.targets import Choices, Targets, read_choices
from mmsearch.photos.finding.files import PhotoFile, Walk
from mmsearch.photos.finding.walk import find_files, walk
from mmsearch.photos.metadata.merge import METADATA_VERSION

logger = logging.getLogger(__name__)
Walks = list[tuple[bytes, Walk]]  # each with the folder that its paths start from


@dataclass(frozen=True)
class Listing:
    """What is on disk, by absolute paths."""

    files: dict[bytes, PhotoFile]
    named: list[bytes]  # the files that were named outright, and their twins
    hidden: set[bytes]  # the files that another program has trashed, hidden or locked
    links: set[bytes]  # the symbolic links that were followed; a folder's path ends in /
    filled_folders: set[bytes]  # those with a photo beneath them, be it hidden or excluded
    unreadable: list[tuple[bytes, str]]
    passed_over: Counter[str]


@dataclass(frozen=True)
class Rows:
    """The catalogue's files in some places."""

    at: dict[bytes, FileRow] = field(default_factory=dict)
    shadowed: list[tuple[bytes, FileRow]] = field(default_factory=list)  # another has their path

    def read(
        self, database: Database, roots: Roots, folders: Iterable[bytes], files: Iterable[bytes]
    ) -> None:
        at = self.at
        for root, listed in chain(
            photos.list_beneath(database, roots, folders), photos.list_at(database, roots, files)
        ):
            folder = root.path
            for row in listed:
                other = at.setdefault(key := folder + row.path, row)
                if other is not row and other != row:
                    older, at[key] = sorted((other, row), key=_claim_on_path)
                    self.shadowed.append((key, older))

    def state(self, key: bytes) -> int | None:
        return self.at[key].state if key in self.at else None


@dataclass(frozen=True)
class Scan:
    targets: Targets
    choices: Choices
    roots: Roots
    listing: Listing
    rows: Rows  # of the targets, and of their other names through links
    files: dict[bytes, PhotoFile]  # those of the listing, with one path for each
    linked: dict[bytes, bytes]  # from real paths to those of `files`

    def new(self) -> set[bytes]:
        return self.files.keys() - self.rows.at.keys()

    def is_offline(self, root: Root) -> bool:
        """Whether its files are only out of reach, as those of an unplugged drive are."""
        if root.kind in ("part", "inner"):
            return root.kind == "inner" and not os.path.isdir(root.path)
        if not self.targets.covers(root.path) or self.choices.excludes(root.path):
            return not is_online(root.path)
        is_guarded = root.kind != "files" or root.path in self.targets.folders
        return is_guarded and root.path not in self.listing.filled_folders


def scan(catalog: Catalog, targets: Targets, earlier: Scan | None = None) -> Scan:
    """After an `earlier` scan, the disk is listed again only if the folders' choices differ."""
    database, roots, rows = catalog.database, read_roots(catalog.database), Rows()
    choices, own = Choices(targets, read_choices(catalog, roots)), roots.here()
    rows.read(database, own, targets.folders, targets.files)
    if earlier and earlier.choices.by_folder == choices.by_folder:
        listing = earlier.listing
    else:
        listing = _list(catalog, targets, choices, rows)

    given = {*targets.folders, *map(parent_of, targets.files)}
    followed = listing.links.union(key for key in given if real_key(key) != key)
    folders = {key for key in followed if key.endswith(b"/")} - (given - targets.folders)
    named = [*(listing.links - folders), *targets.files, *listing.named] if followed else []
    beyond = _other_names(targets, folders, own), [*listing.named, *map(resolver(), named)]
    rows.read(database, own, *beyond)
    files, linked = _one_path_each(listing, choices, rows) if followed else (listing.files, {})
    return Scan(targets, choices, roots, listing, rows, files, linked)


def _list(catalog: Catalog, targets: Targets, choices: Choices, rows: Rows) -> Listing:
    walks = Walks()
    for folder in filter(os.path.isdir, sorted(targets.folders)):
        if choices.excludes(folder):
            logger.warning("%s is left out by the exclude= of a folder above it.", as_path(folder))
        else:
            hints = _hints(choices, rows, folder)
            walks.append((folder, walk(as_path(folder), skip=[catalog.folder], **hints)))
    named = _find_named(targets.files, choices, rows)
    walks += named
    passed_over, counted = Counter[str](), set[bytes]()
    for folder, found in walks:
        if counted.isdisjoint(folders_above(folder)):  # or it was counted with a folder around it
            passed_over += found.passed_over
            counted |= targets.folders & {folder}
    files = _by_path(walks)
    hidden = {folder + path for folder, found in walks for path in found.hidden}
    excluded = (folder + path for folder, found in walks for path in found.excluded)
    return Listing(
        files=files,
        named=[
            folder + path
            for folder, found in named
            for file in found.files
            for path in filter(None, (file.path, file.raw_twin))
        ],
        hidden=hidden,
        links={folder + path for folder, found in walks for path in found.links},
        filled_folders=folders_of(chain(files, hidden, excluded)),
        unreadable=[(key + path, why) for key, found in walks for path, why in found.unreadable],
        passed_over=passed_over,
    )


def _find_named(keys: Iterable[bytes], choices: Choices, rows: Rows, **hints: Any) -> Walks:
    names = defaultdict(list)
    for key in keys:
        names[parent_of(key)].append(name_of(key))
    return [
        (folder, find_files(as_path(folder), within, **_hints(choices, rows, folder) | hints))
        for folder, within in names.items()
    ]


def _by_path(walks: Walks) -> dict[bytes, PhotoFile]:
    """Where walks overlap, the outermost has seen most of what belongs with a file."""
    return {folder + file.path: file for folder, found in walks[::-1] for file in found.files}


def _hints(choices: Choices, rows: Rows, folder: bytes) -> dict[str, Any]:
    """What a walk of `folder` asks about the paths within it."""

    def known(path: bytes) -> FileRow | None:
        row = rows.at.get(folder + path)
        if row is None or (row.state == State.PRESENT and row.metadata_version >= METADATA_VERSION):
            return row
        # It is a photo, but the walk must look again at its twins and at whether it is hidden.
        is_photo = row.state in (State.PRESENT, State.HIDDEN)
        return row._replace(size=-1, sidecar="") if is_photo else None

    return {
        "known": known,
        "wants_videos": cache(lambda inner: bool(choices.switch("videos", folder + inner))),
        "excludes": (lambda path: choices.excludes(folder + path)) if choices.lists else None,
    }


def _claim_on_path(row: FileRow) -> tuple[bool, bool, int]:
    """The photo that is there has the path; or else the later of two that were."""
    return row.state == State.PRESENT, row.state != State.MISSING, row.number


def _other_names(targets: Targets, followed: set[bytes], roots: Roots) -> list[bytes]:
    """Where the links that were followed lead, and the known links into the same places."""
    reals = {*map(real_key, followed), *targets.folders} - followed
    names = set(reals)
    for root in roots:
        if reals and (real := real_key(root.path)) != root.path:
            if not reals.isdisjoint(folders_above(real)):
                names.add(root.path)
            names.update(root.path + each[len(real) :] for each in reals if each.startswith(real))
    return sorted(name for name in names if not targets.covers(name))


def _one_path_each(
    listing: Listing, choices: Choices, rows: Rows
) -> tuple[dict[bytes, PhotoFile], dict[bytes, bytes]]:
    """A file goes by its real path if that was added, or else by the link that is already held."""

    def is_held(key: bytes) -> bool:
        return rows.state(key) == State.PRESENT

    real_folder, names = cache(real_key), defaultdict(list)
    for key in listing.files:
        if key in listing.links:
            names[real_key(key)].append(key)
        elif (real := real_folder(folder := parent_of(key))) != folder:
            names[real + key[len(folder) :]].append(key)
    files, linked, resolve = dict(listing.files), {}, resolver()
    unseen = {resolve(key): key for key in sorted(rows.at.keys() - files) if is_held(key)}
    for real, keys in names.items():
        was_hidden = rows.state(real) == State.HIDDEN and real not in files
        if real in files or is_held(real):
            linked[real] = real
        elif not (was_hidden or real in listing.hidden or choices.excludes(real)):
            keys.sort(key=lambda key: (key in listing.links, key))
            linked[real] = next(filter(is_held, keys), unseen.get(real, keys[0]))
        for key in set(keys) - {linked.get(real)}:
            del files[key]
    beyond = set(linked.values()).difference(files, listing.hidden)
    return files | _by_path(_find_named(beyond, choices, rows, wants_videos=lambda _: True)), linked
