"""Compare what a walk found with what the catalogue has. No photo is read."""

import os
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from stat import S_ISREG
from typing import NamedTuple

from mmsearch import __version__
from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.photos import Listed
from mmsearch.catalog.records import Skip, State
from mmsearch.catalog.roots import Root, Roots, folders_above, is_online, parent_of
from mmsearch.ingest.targets import Targets
from mmsearch.photos import formats
from mmsearch.photos.files import PhotoFile, Walk


class File(NamedTuple):
    """A file that the catalogue does not have as it is now. Paths are absolute."""

    key: bytes
    size: int
    mtime_ns: int
    sidecars: tuple[bytes, ...]
    sidecar_stamp: str | None
    raw_twin: bytes | None  # its name
    photo: int | None  # the one that lay here


@dataclass(frozen=True)
class Known:
    """The catalogue's files in the places that were added, by their paths."""

    rows: dict[bytes, Listed]
    shadowed: list[tuple[bytes, Listed]]  # missing photos whose path another has taken


@dataclass
class Survey:
    unchanged: int = 0
    intact: list[File] = field(default_factory=list)  # the same bytes, but something else differs
    unknown: list[File] = field(default_factory=list)  # new, or changed in size or time
    gone: set[int] = field(default_factory=set)  # whether or not they were missing already
    newly_gone: set[int] = field(default_factory=set)
    twinned: set[int] = field(default_factory=set)  # RAW files that are now part of another photo
    offline: set[Root] = field(default_factory=set)
    skipped: list[tuple[bytes, str]] = field(default_factory=list)
    stale_skips: list[bytes] = field(default_factory=list)


def decoders() -> str:
    """When this changes, a file that was skipped gets another try."""
    return f"{__version__} {formats.decoders()}"


def read_known(database: Database, roots: Roots, targets: Targets) -> Known:
    known = Known({}, [])
    listings = chain(
        photos.list_beneath(database, roots, targets.folders),
        photos.list_at(database, roots, targets.files),
    )
    rows = known.rows
    for root, listed in listings:
        folder = root.path
        for row in listed:
            if (other := rows.setdefault(key := folder + row[6], row)) is not row and other != row:
                older, rows[key] = sorted((other, row), key=_claim_on_path)
                known.shadowed.append((key, older))
    return known


def _claim_on_path(row: Listed) -> tuple[bool, int]:
    """The photo that is there has the path; or else the later of two that were."""
    return row.state != State.MISSING, row.number


def take_survey(
    database: Database,
    roots: Roots,
    targets: Targets,
    walks: list[tuple[bytes, Walk]],
    known: Known,
    relocated: Container[int] = (),
) -> Survey:
    survey, seen = Survey(), set()
    rows, skips = known.rows, photos.all_skips(database)
    differing: list[tuple[bytes, PhotoFile]] = []
    for folder, walk in walks:
        for found in walk.files:  # the loop that a refresh spends its time in
            path, size, mtime_ns, stamp, twin, _, _ = found
            if (key := folder + path) in seen:
                continue
            seen.add(key)
            row = rows.get(key)
            now = (size, mtime_ns, stamp, twin and _name(twin), 0)
            if row is None or row[:5] != now or (relocated and row[5] in relocated):
                differing.append((folder, found))
        survey.skipped += [(folder + path, reason) for path, reason in walk.unreadable]
    survey.unchanged = len(seen) - len(differing)
    unreadable = {key.rstrip(b"/") + b"/" for key, _ in survey.skipped}
    unseen = [(key, rows[key]) for key in rows.keys() - seen]
    is_gone = gone_test()
    offline_root = _offline_test(roots, targets, seen)
    bereft = {}  # a photo whose JPEG has gone, by the path of its RAW twin
    for key, row in unseen + known.shadowed:
        if row.state != State.MISSING and not is_gone(key):
            continue  # passed over by this walk, but still there
        if root := offline_root(key):
            survey.offline.add(root)
        elif unreadable.isdisjoint(folders_above(key + b"/")):
            survey.gone.add(row.number)
            if row.state != State.MISSING:
                survey.newly_gone.add(row.number)
                if row.raw_twin:
                    bereft[parent_of(key) + row.raw_twin] = row
    current = decoders()
    for folder, found in differing:
        key = folder + found.path
        skip = skips.pop(key, None)
        if skip and skip == Skip(key, found.size, found.mtime_ns, current, skip.reason):
            survey.skipped.append((key, skip.reason))
            continue
        if skip:
            survey.stale_skips.append(key)
        _classify(survey, folder, found, rows, bereft.get(key))
    walked = set(targets.folders)
    survey.stale_skips += [
        key
        for key in skips
        if not walked.isdisjoint(folders_above(key)) and is_gone(key) and not offline_root(key)
    ]
    return survey


def gone_test() -> Callable[[bytes], bool]:
    """Whether a file is certainly no longer there. One that cannot be reached is not gone."""

    @cache
    def names(folder: bytes) -> frozenset[bytes]:
        try:
            return frozenset(os.listdir(folder))
        except OSError:
            return frozenset()

    @cache
    def lowered(folder: bytes) -> frozenset[bytes]:
        return frozenset(name.lower() for name in names(folder))

    def respelt(key: bytes) -> bool:
        """Where letter case does not count, a renamed file still answers to its old name."""
        folder = parent_of(key)
        name = key[len(folder) :].rstrip(b"/")
        return bool(folder) and name not in names(folder) and name.lower() in lowered(folder)

    def is_gone(key: bytes) -> bool:
        try:
            return not S_ISREG(os.stat(key).st_mode) or any(map(respelt, (key, parent_of(key))))
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    return is_gone


def _offline_test(
    roots: Roots, targets: Targets, seen: set[bytes]
) -> Callable[[bytes], Root | None]:
    walked = set(targets.folders)

    @cache
    def is_offline(root: Root) -> bool:
        if root.kind == "part" or walked.isdisjoint(folders_above(root.path)):
            return root.kind != "part" and not is_online(root.path)
        guarded = root.kind == "folder" or root.path in walked
        return guarded and not any(key.startswith(root.path) for key in seen)

    return lambda key: next(filter(is_offline, reversed(roots.above(key))), None)


def _classify(
    survey: Survey, folder: bytes, found: PhotoFile, rows: dict[bytes, Listed], jpeg: Listed | None
) -> None:
    key = folder + found.path
    row = rows.get(key)
    intact = row is not None and (row.size, row.mtime_ns) == (found.size, found.mtime_ns)
    if row is not None and row.state == State.MISSING and not intact:
        survey.gone.add(row.number)  # it may yet turn up, so a newcomer does not inherit from it
        row = None
    raw = rows.get(folder + found.raw_twin) if found.raw_twin else None
    if raw is not None and raw.state == State.MISSING:
        raw = None
    if row is None:
        row = raw or jpeg
    elif raw is not None and raw.state == State.PRESENT:
        survey.twinned.add(raw.number)
    sidecars = tuple(folder + path for path in found.sidecars)
    twin = _name(found.raw_twin) if found.raw_twin else None
    photo = None if row is None else row.number
    file = File(key, found.size, found.mtime_ns, sidecars, found.sidecar_stamp, twin, photo)
    (survey.intact if intact else survey.unknown).append(file)


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]
