"""Scan: list the photos in the places that were added, on disk and in the catalogue."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import Database
from mmsearch.catalog.records import FileRow, State
from mmsearch.catalog.roots import (
    Root,
    Roots,
    as_path,
    file_key,
    folder_key,
    folders_above,
    folders_of,
    is_online,
    name_of,
    parent_of,
    read_roots,
)
from mmsearch.errors import InputError, PhotoError
from mmsearch.ingest.choices import Choice
from mmsearch.ingest.vectors import Unsound
from mmsearch.photos.finding.exclusions import Exclusions
from mmsearch.photos.finding.files import PhotoFile, Walk, WantsVideos
from mmsearch.photos.finding.walk import find_files, walk
from mmsearch.photos.metadata.merge import METADATA_VERSION
from mmsearch.photos.source import refuse_url
from mmsearch.runtime import forks


@dataclass(frozen=True)
class Places:
    """Folders, outermost first, and single files, by their absolute paths."""

    folders: list[bytes]
    files: list[bytes]


@dataclass(frozen=True)
class Targets(Places):
    """What `add` was given."""

    exclude: list[Any]
    videos: Choice

    @forks.cached_property
    def walked(self) -> frozenset[bytes]:
        return frozenset(self.folders)


@dataclass(frozen=True)
class Rows:
    """The catalogue's files in some places."""

    at: dict[bytes, FileRow] = field(default_factory=dict)
    shadowed: list[tuple[bytes, FileRow]] = field(default_factory=list)  # another has their path


@dataclass(frozen=True)
class Scan:
    targets: Targets
    unsound: Unsound
    roots: Roots
    files: dict[bytes, PhotoFile]  # by absolute path
    filled_folders: set[bytes]  # those with a photo beneath them
    unreadable: list[tuple[bytes, str]]
    passed_over: Counter[str]
    links: set[bytes]  # the symbolic links that were followed; a folder's path ends in /
    scope: Places  # the targets, and later their other names through links
    rows: Rows  # of the scope
    # `locate` fills in the rest.
    linked: dict[bytes, bytes] = field(default_factory=dict)  # from real paths to those of `files`
    relocated: frozenset[int] = frozenset()  # photos whose whole library has moved
    retimed: frozenset[int] = frozenset()  # those whose files lost their times in that move

    def is_offline(self, root: Root) -> bool:
        """Whether its files are only out of reach, as those of an unplugged drive are."""
        if root.kind in ("part", "inner"):
            return root.kind == "inner" and not os.path.isdir(root.path)
        if self.targets.walked.isdisjoint(folders_above(root.path)):
            return not is_online(root.path)
        is_guarded = root.kind != "files" or root.path in self.targets.walked
        return is_guarded and root.path not in self.filled_folders


def check_targets(
    paths: Any, exclude: Any, videos: Choice, roots: Roots, own_folder: Path
) -> Targets:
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
            try:
                refuse_url(os.fsdecode(given))
            except PhotoError as error:
                raise InputError(f"Cannot add {given}: {error.reason}") from None
            raise InputError(f"{path} does not exist. Check the path, and plug in its drive.")
    patterns = [] if exclude is None else as_list(exclude)
    Exclusions(patterns, own)  # refuses a bad pattern
    return Targets(sorted(folders), sorted(files), patterns, videos)


def scan(catalog: Catalog, targets: Targets, unsound: Unsound) -> Scan:
    database, roots = catalog.database, read_roots(catalog.database)
    rows = read_rows(database, roots, targets)
    exclude, skip = targets.exclude, [catalog.folder]
    wants_videos = cache(partial(targets.videos.is_on, roots))
    walks = [
        (
            folder,
            walk(as_path(folder), exclude=exclude, skip=skip, **_hints(rows, wants_videos, folder)),
        )
        for folder in targets.folders
        if os.path.isdir(folder)
    ]
    named = find_named(targets.files, exclude, rows, wants_videos)
    named += find_named(unsound.files, [], rows, wants_videos)
    paired = [  # naming a JPEG or a RAW file names both
        folder + path
        for folder, found in named
        for file in found.files
        for path in filter(None, (file.path, file.raw_twin))
    ]
    read_rows(database, roots, Places([], paired), rows)
    walks += named
    files = by_path(walks)
    return Scan(
        targets=targets,
        unsound=unsound,
        roots=roots,
        files=files,
        filled_folders=folders_of(files),
        unreadable=[(key + path, why) for key, found in walks for path, why in found.unreadable],
        passed_over=_passed_over(walks, targets.walked),
        links={folder + path for folder, found in walks for path in found.links},
        scope=Places(targets.folders, targets.files + paired),
        rows=rows,
    )


def read_rows(database: Database, roots: Roots, places: Places, rows: Rows | None = None) -> Rows:
    """Those of this machine's roots, added to `rows` if that is given."""
    rows, roots = rows or Rows(), roots.here()
    at = rows.at
    for root, listed in chain(
        photos.list_beneath(database, roots, places.folders),
        photos.list_at(database, roots, places.files),
    ):
        folder = root.path
        for row in listed:
            if (other := at.setdefault(key := folder + row.path, row)) is not row and other != row:
                older, at[key] = sorted((other, row), key=_claim_on_path)
                rows.shadowed.append((key, older))
    return rows


def find_named(
    keys: Iterable[bytes], exclude: list[Any], rows: Rows, wants_videos: WantsVideos
) -> list[tuple[bytes, Walk]]:
    """A search of each of their folders, for these files alone."""
    names = defaultdict(list)
    for key in keys:
        names[parent_of(key)].append(name_of(key))
    return [
        (
            folder,
            find_files(
                as_path(folder), within, exclude=exclude, **_hints(rows, wants_videos, folder)
            ),
        )
        for folder, within in names.items()
    ]


def by_path(walks: list[tuple[bytes, Walk]]) -> dict[bytes, PhotoFile]:
    """Where walks overlap, the outermost has seen most of what belongs with a file."""
    return {folder + file.path: file for folder, found in walks[::-1] for file in found.files}


def _claim_on_path(row: FileRow) -> tuple[bool, bool, int]:
    """The photo that is there has the path; or else the later of two that were."""
    return row.state == State.PRESENT, row.state != State.MISSING, row.number


def _hints(rows: Rows, wants_videos: WantsVideos, folder: bytes) -> dict[str, Any]:
    """What a walk of `folder` asks about its paths. An older reader's pairing is not trusted."""

    def current(path: bytes) -> FileRow | None:
        row = rows.at.get(folder + path)
        is_current = row and row.state == State.PRESENT and row.metadata_version >= METADATA_VERSION
        return row if is_current else None

    return {"known": current, "wants_videos": lambda inner: wants_videos(folder + inner)}


def _passed_over(walks: list[tuple[bytes, Walk]], walked: frozenset[bytes]) -> Counter[str]:
    """A place inside a folder that was walked has been counted with it."""
    total: Counter[str] = Counter()
    counted: set[bytes] = set()
    for folder, found in walks:
        if counted.isdisjoint(folders_above(folder)):
            total += found.passed_over
            counted |= walked & {folder}
    return total


def _may_be_offline(key: bytes, roots: Roots) -> bool:
    if os.path.exists(key[:-1]):
        return False
    related = (root for root, _ in roots.spans([key]) if root.kind != "part")
    return any(not is_online(root.path) for root in related)
