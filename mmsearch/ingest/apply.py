"""Apply: commit one batch of a refresh, in one transaction.

Other writers get in between batches, so each photo is read again here: it may have new fields, or
have been removed.
"""

from collections.abc import Iterable
from typing import Any

from mmsearch.catalog import photos, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.catalog.records import Photo, Skip, State, StoredFile
from mmsearch.catalog.roots import Roots, as_path, name_of
from mmsearch.catalog.writer import Writer
from mmsearch.ingest.changes import Batch, Change, Departures, Failure
from mmsearch.ingest.diff import decoders
from mmsearch.ingest.report import Outcome, Tally
from mmsearch.ingest.scan import Scan
from mmsearch.photos.metadata.merge import METADATA_VERSION

UNREAD = 0  # in place of a metadata version: the next refresh reads it
REMOVED = "a copy of it was removed while it was being added. Add it again."


def apply(catalog: Catalog, found: Scan, batch: Batch) -> Tally:
    """Returns what the batch adds to the report."""
    tally, departures = Tally(), Departures()
    changes: list[Change] = []
    lasting: list[Failure] = []
    for each in batch:
        if isinstance(each, Change):
            changes.append(each)
        elif isinstance(each, Failure):
            tally.skipped.append((as_path(each.change.file.path), each.reason))
            lasting += [each] if each.lasting else []
        elif isinstance(each, Departures):
            departures = each
        else:
            tally.count(each)
    if changes or lasting or any(departures):
        with catalog.write() as writer:
            tally.count(_save_changes(catalog.database, writer, found, changes))
            _save_departures(catalog.database, writer, found.roots, departures, lasting)
    return tally


def _save_departures(
    database: Database, writer: Writer, roots: Roots, departures: Departures, lasting: list[Failure]
) -> None:
    states = dict.fromkeys(departures.missing, State.MISSING)
    states |= dict.fromkeys(departures.twinned, State.ASIDE)
    broken = {each.change.photo: each.change.file.path for each in lasting if each.change.photo}
    held = photos.by_number(database, [*states, *broken, *departures.not_photos])
    for number, photo in held.items():  # a RAW file stays a photo if its new JPEG is broken
        if number in broken and roots.path_of(photo) == as_path(broken[number]):
            states[number] = State.ASIDE
    writer.save_photos([held[n]._replace(state=states[n]) for n in states if n in held], roots)
    _retire(writer, roots, [(held[n], {}) for n in departures.not_photos if n in held])
    stamp, files = decoders() if lasting else "", [(f.change.file, f.reason) for f in lasting]
    skips = [Skip(file.path, file.size, file.mtime_ns, stamp, reason) for file, reason in files]
    writer.save_skips(skips, forget=departures.stale_skips)


def _save_changes(database: Database, writer: Writer, found: Scan, changes: list[Change]) -> Tally:
    named = [number for each in changes for number in (each.photo, *each.merged) if number]
    held, own_roots = photos.by_number(database, named), found.roots.here()
    contents = _contents(database, writer, changes, found.unsound.contents)
    read = texts.of_contents(database, contents.values())
    tally, saved, merged = Tally(), [], []
    for change in changes:
        if change.fingerprint not in contents:
            tally.skipped.append((as_path(change.file.path), REMOVED))
            continue
        old = held.get(change.photo or 0)
        others = [held[number] for number in change.merged if number in held]
        photo = _photo(writer, own_roots, change, contents[change.fingerprint], old, others)
        photo = texts.with_text(photo, read.get(photo.content, ""))
        saved.append(photo)
        merged += [(other, photo.user_metadata) for other in others]
        if change.is_final:
            tally.counts[_outcome(found, old, photo)] += 1
    writer.save_photos(saved, found.roots)
    _retire(writer, found.roots, merged)
    return tally


def _contents(
    database: Database, writer: Writer, changes: list[Change], unsound: frozenset[int]
) -> dict[Fingerprint | None, int]:
    """The content of each fingerprint, stored now if it is new. An unsound one is a last resort."""
    hashes = {change.fingerprint.quick_hash for change in changes if change.fingerprint}
    known = photos.contents_like(database, hashes)
    numbers: dict[Fingerprint | None, int] = {
        known[number]: number for number in sorted(known, key=lambda n: (n not in unsound, -n))
    }
    new = {
        change.fingerprint: change
        for change in changes
        if change.vector is not None
        and (change.fingerprint not in numbers or numbers[change.fingerprint] in unsound)
    }
    vectors: list[Any] = [change.vector for change in new.values()]
    for change, number in zip(new.values(), writer.add_contents(vectors, new), strict=True):
        numbers[change.fingerprint] = number
        if change.moments:
            writer.add_parts(number, change.moments)
    return numbers


def _photo(
    writer: Writer,
    roots: Roots,
    change: Change,
    content: int,
    old: Photo | None,
    others: list[Photo],
) -> Photo:
    file, root = change.file, roots.owner(change.file.path)
    stored = StoredFile(
        root=root.number,
        path=file.path[len(root.path) :],
        size=file.size,
        mtime_ns=file.mtime_ns,
        sidecar=file.sidecar_stamp,
        raw_twin=file.raw_twin and name_of(file.raw_twin),
        metadata_version=UNREAD if change.metadata is None else METADATA_VERSION,
    )
    if old is None:
        number = writer.new_number()
        old = Photo(number, writer.generated_id(number), content, State.PRESENT, None, {}, {})
    metadata = old.file_metadata if change.metadata is None else change.metadata
    fields = old.user_metadata
    for other in others:
        fields = other.user_metadata | fields
    return Photo(old.number, old.id, content, State.PRESENT, stored, metadata, fields)


def _outcome(found: Scan, old: Photo | None, photo: Photo) -> Outcome:
    if old is None:
        return "added"
    if old.content != photo.content:
        return "updated"
    if old.number in found.relocated or found.roots.path_of(old) != found.roots.path_of(photo):
        return "moved"
    return "unchanged" if old.metadata == photo.metadata else "updated"


def _retire(writer: Writer, roots: Roots, retired: Iterable[tuple[Photo, dict[str, Any]]]) -> None:
    """Each photo comes with the fields that live on. One that has others is set aside with them."""
    aside, removed = [], []
    for photo, kept in retired:
        if photo.user_metadata.items() <= kept.items():
            removed.append(photo.number)
        else:
            aside.append(photo._replace(state=State.ASIDE))
    writer.save_photos(aside, roots)
    writer.remove_photos(removed)
