"""Apply: commit one batch of a refresh, in one transaction.

Other writers get in between batches, so each photo is read again here: it may have new fields, or
have been removed.
"""

from collections import Counter

from mmsearch.catalog import photos, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.catalog.records import Photo, Skip, State, StoredFile
from mmsearch.catalog.roots import Roots, as_path, name_of
from mmsearch.catalog.writer import Writer
from mmsearch.ingest.destination import retire
from mmsearch.ingest.diff import decoders
from mmsearch.ingest.encode import Batch, Described, Failure
from mmsearch.ingest.report import Outcome, Tally

REMOVED = "a copy of it was removed while it was being added. Add it again."


def apply(
    catalog: Catalog, roots: Roots, batch: Batch, moved: frozenset[int], tally: Tally
) -> None:
    database, failures = catalog.database, batch.failures
    lasting = [each for each in failures if each.lasting]
    if batch.files or batch.states or batch.stale_skips or lasting:
        with catalog.write() as writer:
            contents = _save_contents(database, writer, batch.files)
            files = [each for each in batch.files if each.fingerprint in contents]
            outcomes = _save_photos(database, writer, roots, files, contents, moved)
            _save_departures(database, writer, roots, batch, lasting)
        tally.counts += outcomes
        lost = (each for each in batch.files if each.fingerprint not in contents)
        failures = failures + [Failure(each.change, REMOVED, False) for each in lost]
    tally.counts += batch.counts
    tally.skipped += [(as_path(each.change.file.path), each.reason) for each in failures]


def _save_contents(
    database: Database, writer: Writer, files: list[Described]
) -> dict[Fingerprint, int]:
    """The content of each fingerprint, stored now if it is new."""
    known = photos.contents_like(database, {each.fingerprint.quick_hash for each in files})
    numbers = {known[number]: number for number in sorted(known, reverse=True)}
    new = {f.fingerprint: f.pictures for f in files if f.pictures and f.fingerprint not in numbers}
    added = writer.add_contents([pictures[0].vector for pictures in new.values()], new)
    regions: dict[tuple[int, int], bytes] = {}
    for number, pictures in zip(added, new.values(), strict=True):
        if moments := [(p.seconds, p.vector) for p in pictures if p.seconds is not None]:
            writer.add_parts(number, moments)
        regions |= {(number, place): p.regions for place, p in enumerate(pictures) if p.regions}
    writer.save_regions(regions)
    return numbers | dict(zip(new, added, strict=True))


def _save_photos(
    database: Database,
    writer: Writer,
    roots: Roots,
    files: list[Described],
    contents: dict[Fingerprint, int],
    moved: frozenset[int],
) -> Counter[Outcome]:
    named = [number for each in files for number in (each.change.photo, *each.change.merged)]
    held, own_roots = photos.by_number(database, filter(None, named)), roots.here()
    older = [number for number in contents.values() if number < writer.revision.next_number]
    read = texts.of_contents(database, older)
    outcomes, saved, merged = Counter[Outcome](), [], []
    for (file, number, stands_for), content, metadata, _, version, is_final in files:
        root, twin = own_roots.owner(file.path), file.raw_twin and name_of(file.raw_twin)
        path, stamp = file.path[len(root.path) :], (file.size, file.mtime_ns, file.sidecar_stamp)
        stored = StoredFile(root.number, path, *stamp, twin, version)
        old, others = held.get(number or 0), [held[n] for n in stands_for if n in held]
        fields = old.user_metadata if old else {}
        for other in others:
            fields = other.user_metadata | fields
        number = old.number if old else writer.new_number()
        name = old.id if old else writer.generated_id(number)
        photo = Photo(number, name, contents[content], State.PRESENT, stored, metadata, fields)
        saved.append(photo := texts.with_text(photo, read.get(photo.content, "")))
        merged += [(other, fields) for other in others]
        if is_final:
            outcomes[_outcome(roots, moved, old, photo)] += 1
    writer.save_photos(saved, roots)
    retire(writer, roots, merged)
    return outcomes


def _outcome(roots: Roots, moved: frozenset[int], old: Photo | None, photo: Photo) -> Outcome:
    if old is None:
        return "added"
    if old.content != photo.content:
        return "updated"
    if old.number in moved or roots.path_of(old) != roots.path_of(photo):
        return "moved"
    return "unchanged" if old.metadata == photo.metadata else "updated"


def _save_departures(
    database: Database, writer: Writer, roots: Roots, batch: Batch, lasting: list[Failure]
) -> None:
    states = dict(batch.states)
    broken = {each.change.photo: each.change.file.path for each in lasting if each.change.photo}
    held = photos.by_number(database, [*states, *broken])
    for number, photo in held.items():  # a RAW file stays a photo if its new JPEG is broken
        if number in broken and roots.path_of(photo) == as_path(broken[number]):
            states[number] = State.ASIDE
    writer.save_photos([held[n]._replace(state=states[n]) for n in states if n in held], roots)
    stamp, files = decoders() if lasting else "", [(f.change.file, f.reason) for f in lasting]
    skips = [Skip(file.path, file.size, file.mtime_ns, stamp, reason) for file, reason in files]
    writer.save_skips(skips, forget=batch.stale_skips)
