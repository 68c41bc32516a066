"""Diff: compare the files that the scan found with the catalogue's rows. No photo is read."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from mmsearch import __version__
from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.records import FileRow, Skip, State
from mmsearch.catalog.roots import Root, as_path, folders_above, gone_test, name_of, parent_of
from mmsearch.ingest import links
from mmsearch.ingest.changes import Change
from mmsearch.ingest.report import Tally
from mmsearch.ingest.scan import Scan
from mmsearch.ingest.vectors import NO_FILE
from mmsearch.photos import formats
from mmsearch.photos.exports import apple
from mmsearch.photos.finding.files import PhotoFile
from mmsearch.photos.metadata.merge import METADATA_VERSION

Unseen = list[tuple[bytes, FileRow]]  # rows that the scan found no file for, with their paths


@dataclass
class Differences:
    tally: Tally = field(default_factory=Tally)  # of what needs no commit
    intact: list[Change] = field(default_factory=list)  # the same bytes, but something else differs
    unknown: list[Change] = field(default_factory=list)  # new, or changed in size or time
    gone: set[int] = field(default_factory=set)  # whether or not they were missing already
    newly_gone: set[int] = field(default_factory=set)
    twinned: set[int] = field(default_factory=set)  # RAW files that are now part of another photo
    not_photos: set[int] = field(default_factory=set)
    stale_skips: list[bytes] = field(default_factory=list)


def decoders() -> str:
    """When this changes, a file that was skipped gets another try."""
    return f"{__version__} {formats.decoders()}"


def diff(database: Database, found: Scan) -> Differences:
    result, rows = Differences(), found.rows.at
    is_gone, offline_root = gone_test(), _offline_test(found)
    unseen = [(key, rows[key]) for key in rows.keys() - found.files.keys()] + found.rows.shadowed
    stand_ins, unseen = _stand_ins(found, sorted(set(unseen), key=lambda each: each[1].number))
    bereft = _sort_out_unseen(result, found, unseen, is_gone, offline_root)

    differing = _differing(found) | stand_ins.keys()
    skips, current = photos.all_skips(database), decoders()
    skipped = list(found.unreadable)
    for key in sorted(differing):
        file, skip = _absolute(key, found.files[key]), skips.pop(key, None)
        if skip and skip == Skip(key, file.size, file.mtime_ns, current, skip.reason):
            skipped.append((key, skip.reason))
            continue
        if skip:
            result.stale_skips.append(key)
        _classify(result, file, rows, bereft.get(key), stand_ins.get(key, []))
    result.stale_skips += [
        key
        for key in skips
        if not found.targets.walked.isdisjoint(folders_above(key))
        and is_gone(key)
        and not offline_root(key)
    ]

    result.tally.counts["unchanged"] = len(found.files) - len(differing)
    result.tally.passed_over += found.passed_over
    result.tally.skipped += [(as_path(key), reason) for key, reason in skipped]
    result.tally.skipped += [(name, NO_FILE) for name in found.unsound.without_file]
    return result


def _differing(found: Scan) -> set[bytes]:
    """An unchanged refresh spends its time in this loop."""
    row_at, present, revisit = found.rows.at.get, State.PRESENT.value, found.unsound.photos
    revisit |= found.relocated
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
        or row.number in revisit
    }


def _stand_ins(found: Scan, unseen: Unseen) -> tuple[dict[bytes, list[FileRow]], Unseen]:
    """For each file, the rows that have it by a link, or have a preview of it. And the rest."""
    real_key = links.resolver()

    @cache
    def by_library_photo() -> dict[bytes | None, bytes]:
        return {apple.library_photo(key): key for key in found.files}

    stand_ins, rest = defaultdict(list), []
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
    is_gone: Callable[[bytes], bool],
    offline_root: Callable[[bytes], Root | None],
) -> dict[bytes, FileRow]:
    """Returns the photos whose JPEG has gone, by the paths of their RAW twins."""
    unreadable = {key.rstrip(b"/") + b"/" for key, _ in found.unreadable}
    bereft, offline = {}, set()
    for key, row in unseen:
        is_readable = unreadable.isdisjoint(folders_above(key + b"/"))
        if row.state != State.MISSING and not is_gone(key):  # the scan left it out
            if is_readable and row.state == State.PRESENT and _is_working_file(key, row):
                result.not_photos.add(row.number)
        elif root := offline_root(key):
            offline.add(as_path(root.path))
        elif is_readable:
            result.gone.add(row.number)
            if row.state != State.MISSING:
                result.newly_gone.add(row.number)
                if row.raw_twin:
                    bereft[parent_of(key) + row.raw_twin] = row
    result.tally.offline += sorted(offline)
    return bereft


def _is_working_file(key: bytes, row: FileRow) -> bool:
    """A face that Apple Photos cut out, or a video's poster. The first release added those."""
    if row.metadata_version != 1:
        return False
    is_preview = apple.library_photo(key) is not None and b"/originals/" not in key
    return is_preview or any(apple.is_working_folder(each[:-1]) for each in folders_above(key))


def _offline_test(found: Scan) -> Callable[[bytes], Root | None]:
    """The outermost offline root above a file."""
    roots, is_offline = found.roots.here(), cache(found.is_offline)
    return lambda key: next(filter(is_offline, reversed(roots.above(key))), None)


def _classify(
    result: Differences,
    file: PhotoFile,
    rows: dict[bytes, FileRow],
    jpeg: FileRow | None,
    stand_ins: list[FileRow],
) -> None:
    """Give the file the photo that lay on its path, or else that of its twin, link or preview."""

    def is_intact(row: FileRow) -> bool:
        return (row.size, row.mtime_ns) == (file.size, file.mtime_ns)

    row = rows.get(file.path)
    if row is not None and row.state == State.MISSING and not is_intact(row):
        result.gone.add(row.number)  # it may yet turn up, so a newcomer does not inherit from it
        row = None
    row = row or next(iter(stand_ins), None)
    raw = rows.get(file.raw_twin) if file.raw_twin else None
    if raw is not None and raw.state == State.MISSING:
        raw = None
    if row is not None and raw is not None and raw.state == State.PRESENT:
        result.twinned.add(raw.number)
    heir = row or raw or jpeg
    merged = tuple(each.number for each in stand_ins if each is not row)
    change = Change(file, heir.number if heir else None, merged)
    (result.intact if row and is_intact(row) else result.unknown).append(change)


def _absolute(key: bytes, file: PhotoFile) -> PhotoFile:
    folder = key.removesuffix(file.path)
    sidecars = tuple(folder + path for path in file.sidecars)
    twin = file.raw_twin and folder + file.raw_twin
    return PhotoFile(key, file.size, file.mtime_ns, file.sidecar_stamp, twin, sidecars)
