"""Diff: compare the files that the scan found with the catalogue's rows. No photo is read."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from mmsearch import __version__
from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import same_stamp
from mmsearch.catalog.records import FileRow, State
from mmsearch.catalog.roots import (
    Root,
    as_path,
    folders_above,
    gone_test,
    name_of,
    parent_of,
    resolver,
)
from mmsearch.ingest.report import Tally
from mmsearch.ingest.scan import Scan
from mmsearch.photos import formats
from mmsearch.photos.exports import apple
from mmsearch.photos.finding.files import PhotoFile
from mmsearch.photos.metadata.merge import METADATA_VERSION

logger = logging.getLogger(__name__)
Unseen = list[tuple[bytes, FileRow]]  # rows that the scan found no file for, with their paths


class Change(NamedTuple):
    """A file that the catalogue does not have as it is now."""

    file: PhotoFile  # with absolute paths
    photo: int | None  # the photo that it is, or None for a new one
    merged: tuple[int, ...] = ()  # other photos that it stands for: links to it, and previews


@dataclass
class Differences:
    intact: list[Change] = field(default_factory=list)  # the same bytes, but something else differs
    unknown: list[Change] = field(default_factory=list)  # new, or changed in size or time
    gone: set[int] = field(default_factory=set)  # whether or not they were missing already
    states: dict[int, State] = field(default_factory=dict)  # for photos that no file stands for
    stale_skips: list[bytes] = field(default_factory=list)  # files that are no longer to be skipped


def decoders() -> str:
    """When this changes, a file that was skipped gets another try."""
    return f"{__version__} {formats.decoders()}"


def diff(database: Database, found: Scan, moved: frozenset[int], tally: Tally) -> Differences:
    """Also counts what needs no commit."""
    result, rows, roots = Differences(), found.rows.at, found.roots.here()
    is_offline = cache(found.is_offline)

    def offline_root(key: bytes) -> Root | None:
        return next(filter(is_offline, reversed(roots.above(key))), None)

    unseen = [(key, rows[key]) for key in rows.keys() - found.files.keys()] + found.rows.shadowed
    stand_ins, unseen = _stand_ins(found, sorted(set(unseen), key=lambda each: each[1].number))
    bereft = _sort_out_unseen(result, found, unseen, offline_root, tally)

    differing = _differing(found, moved) | stand_ins.keys()
    skips, current, skipped = photos.all_skips(database), decoders(), [*found.listing.unreadable]
    for key in sorted(differing):
        file, skip = _absolute(key, found.files[key]), skips.pop(key, None)
        if skip and same_stamp(skip, file) and skip.decoders == current:
            skipped.append((key, skip.reason))
            continue
        if skip:
            result.stale_skips.append(key)
        _classify(result, file, rows, bereft.get(key), stand_ins.get(key, []))
    is_gone = gone_test()
    for key in filter(found.targets.covers, skips):
        if found.choices.excludes(key) or (is_gone(key) and not offline_root(key)):
            result.stale_skips.append(key)

    tally.counts["unchanged"] += len(found.files) - len(differing)
    tally.passed_over += found.listing.passed_over
    tally.skipped += [(as_path(key), reason) for key, reason in skipped]
    return result


def _differing(found: Scan, moved: frozenset[int]) -> set[bytes]:
    """An unchanged refresh spends its time in this loop."""
    row_at, present = found.rows.at.get, State.PRESENT.value
    return {
        key
        for key, file in found.files.items()
        if (row := row_at(key)) is None
        or row.size != file.size
        or row.mtime_ns != file.mtime_ns
        or row.sidecar != file.sidecar_stamp
        or row.raw_twin != (file.raw_twin and name_of(file.raw_twin))
        or row.metadata_version < METADATA_VERSION
        or row.state != present
        or row.number in moved
    }


def _stand_ins(found: Scan, unseen: Unseen) -> tuple[dict[bytes, list[FileRow]], Unseen]:
    """For each file, the rows that have it by a link, or have a preview of it. And the rest."""
    by_library_photo = cache(lambda: {apple.library_photo(key): key for key in found.files})
    real_key, stand_ins, rest = resolver(), defaultdict(list), []
    for key, row in unseen:
        name = None
        if row.state != State.ASIDE and (photo := apple.library_photo(key)):
            name = by_library_photo().get(photo)
        elif row.state == State.PRESENT:
            name = found.linked.get(real := real_key(key), real)
        if name is not None and name in found.files:
            stand_ins[name].append(row)
        else:
            rest.append((key, row))
    return stand_ins, rest


def _sort_out_unseen(
    result: Differences,
    found: Scan,
    unseen: Unseen,
    offline_root: Callable[[bytes], Root | None],
    tally: Tally,
) -> dict[bytes, FileRow]:
    """Returns the photos whose JPEG has gone, by the paths of their RAW twins."""

    def is_hidden(key: bytes) -> bool:
        names = (key, real_key(key)) if found.listing.hidden or found.choices.lists else ()
        return any(name in found.listing.hidden or found.choices.excludes(name) for name in names)

    unreadable = {key.rstrip(b"/") + b"/" for key, _ in found.listing.unreadable}
    is_gone, real_key, bereft, offline = gone_test(), resolver(), {}, set()
    for key, row in unseen:
        was_missing = row.state == State.MISSING
        if is_hidden(key) and not (was_missing and is_gone(key)):
            if row.state in (State.PRESENT, State.MISSING):
                result.states[row.number] = State.HIDDEN
        elif not was_missing and not is_gone(key):
            continue  # the scan left it out, as it does a folder whose name starts with a dot
        elif root := offline_root(key):
            offline.add(as_path(root.path))
        elif unreadable.isdisjoint(folders_above(key + b"/")):
            result.gone.add(row.number)
            if not was_missing:
                result.states[row.number] = State.MISSING
                if row.raw_twin:
                    bereft[parent_of(key) + row.raw_twin] = row
    for folder in sorted(offline):
        logger.info("%s is absent or empty, so its photos are kept as offline.", folder)
        tally.offline.append(folder)
    return bereft


def _classify(
    result: Differences,
    file: PhotoFile,
    rows: dict[bytes, FileRow],
    jpeg: FileRow | None,
    stand_ins: list[FileRow],
) -> None:
    """Give the file the photo that lay on its path, or else that of its twin, link or preview."""
    row = rows.get(file.path)
    if row is not None and row.state == State.MISSING and not same_stamp(row, file):
        result.gone.add(row.number)  # it may yet turn up, so a newcomer does not inherit from it
        row = None
    row = row or next(iter(stand_ins), None)
    raw = rows.get(file.raw_twin) if file.raw_twin else None
    if raw is not None and raw.state == State.MISSING:
        raw = None
    if row is not None and raw is not None and raw.state == State.PRESENT:
        result.states[raw.number] = State.ASIDE  # it is now part of its JPEG's photo
    heir = row or raw or jpeg
    merged = tuple(each.number for each in stand_ins if each is not row)
    change = Change(file, heir.number if heir else None, merged)
    (result.intact if row and same_stamp(row, file) else result.unknown).append(change)


def _absolute(key: bytes, file: PhotoFile) -> PhotoFile:
    folder = key.removesuffix(file.path)
    sidecars = tuple(folder + path for path in file.sidecars)
    twin = file.raw_twin and folder + file.raw_twin
    return file._replace(path=key, raw_twin=twin, sidecars=sidecars)
