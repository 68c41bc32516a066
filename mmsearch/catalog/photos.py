"""Read photos and their vectors."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Table, and_, exists, func, select, text

from mmsearch.catalog import tables
from mmsearch.catalog.database import AMONG, Database, gather, joined, pages
from mmsearch.catalog.fingerprint import SIZE_SHIFT, Fingerprint
from mmsearch.catalog.records import FileRow, Photo, Skip, State, StoredFile
from mmsearch.catalog.roots import Root, Roots, parent_of
from mmsearch.catalog.tables import COLUMN_FIELDS, contents, photos, skips
from mmsearch.runtime.iteration import chunks

logger = logging.getLogger(__name__)
VECTOR = np.dtype("<f4")
LONGEST_VECTOR = 1.02  # a unit vector, after rounding to half precision

_columns = [column for column in photos.c if column.name not in COLUMN_FIELDS]
_whole = select(*_columns)
_by_number = _whole.where(photos.c.number.in_(AMONG))
PRESENT = photos.c.state == int(State.PRESENT)
_not_present = text("state <> 0")  # as the partial index has it, or SQLite would not use that
_listing = select(*(photos.c[name] for name in FileRow._fields))
_vectors = select(photos.c.number, contents.c.vector).join(contents)


def by_number(database: Database, numbers: Iterable[int]) -> dict[int, Photo]:
    return {row[0]: _photo(database, row) for row in database.rows_among(_by_number, numbers)}


def by_id(database: Database, ids: Iterable[str]) -> dict[str, Photo]:
    return {
        row[1]: _photo(database, row) for row in database.rows_with(photos.c.id, ids, *_columns)
    }


def by_content(database: Database, numbers: Iterable[int]) -> list[Photo]:
    rows = database.rows_with(photos.c.content, numbers, *_columns)
    return [_photo(database, row) for row in rows]


def everything(database: Database) -> Iterator[Photo]:
    """In order, a page at a time."""
    return (_photo(database, row) for rows in pages(database.rows, _whole) for row in rows)


def missing(database: Database, state: State = State.MISSING) -> list[Photo]:
    rows = database.rows(_whole.where(_not_present, photos.c.state == int(state)))
    return [_photo(database, row) for row in rows]


def numbers_of(database: Database, ids: Iterable[str]) -> dict[str, int]:
    return dict(database.rows_with(photos.c.id, ids, photos.c.id, photos.c.number))


def present_numbers(database: Database, most: int | None = None) -> np.ndarray:
    """In the order in which they were added."""
    first = select(photos.c.number).where(PRESENT)
    first = first if most is None else first.order_by(photos.c.number).limit(most)
    return np.sort(database.numbers(gather(first.subquery().c.number)))


def absent_numbers(database: Database) -> np.ndarray:
    return database.numbers(gather(photos.c.number).where(_not_present))


def lacking(database: Database, table: Table) -> np.ndarray:
    """The present photos that have a file, and no row in this table of contents."""
    has_row = exists().where(table.c.content == photos.c.content)
    without = gather(photos.c.number).where(PRESENT, photos.c.root.is_not(None), ~has_row)
    return np.sort(database.numbers(without))


def counts(database: Database) -> Sequence[Any]:
    """(root, state, photos)."""
    groups = (photos.c.root, photos.c.state)
    return database.rows(select(*groups, func.count()).group_by(*groups))


def vectors(
    database: Database, numbers: Iterable[int], dimension: int
) -> tuple[np.ndarray, np.ndarray]:
    """Those of these photos that are present, and their vectors."""
    rows = database.rows_among(_vectors.where(photos.c.number.in_(AMONG), PRESENT), numbers)
    found, stored = unpack_vectors(database, rows, dimension)
    if (too_long := longer_than(stored, LONGEST_VECTOR)).any():
        names = [photo.id for photo in by_number(database, found[too_long][:10].tolist()).values()]
        logger.warning(
            "%d photos are left out, since their vectors in %s are damaged: %s. Remove them and "
            "add them again, or restore a backup.",
            *(too_long.sum(), database.name, ", ".join(names)),
        )
        return found[~too_long], stored[~too_long]
    return found, stored


def longer_than(stored: np.ndarray, length: float) -> np.ndarray:
    """One flipped bit can make a number huge, or no number, and that would outrank everything."""
    with np.errstate(all="ignore"):
        return ~(np.einsum("ij,ij->i", stored, stored) <= length**2)


def all_vectors(database: Database, dimension: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every content's number and vector, a page at a time."""
    for rows in pages(database.rows, select(contents.c.number, contents.c.vector)):
        yield unpack_vectors(database, rows, dimension)


def vector_if_same(database: Database, name: str, same: Fingerprint, dimension: int) -> np.ndarray:
    """[1, dimension] if the photo with this id has this content, or else [0, dimension]."""
    rows = database.rows(_vectors.where(photos.c.id == name, contents.c.digest == same.digest))
    return unpack_vectors(database, rows, dimension)[1]


def unpack_vectors(
    database: Database, rows: Sequence[Any], dimension: int
) -> tuple[np.ndarray, np.ndarray]:
    packed = bytearray().join([row[1] for row in rows if type(row[1]) is bytes])
    if len(packed) != len(rows) * dimension * VECTOR.itemsize:
        raise database.damaged("a vector has the wrong length")
    numbers = np.array([row[0] for row in rows], np.int64)
    return numbers, np.frombuffer(packed, VECTOR).reshape(len(rows), dimension)


def numbers_beneath(database: Database, roots: Roots, folders: Iterable[bytes]) -> np.ndarray:
    spans, statement = roots.spans(folders), gather(photos.c.number)
    whole = chunks((root.number for root, start in spans if not start), database.most_values())
    wanted: list[Any] = [photos.c.root.in_(chunk) for chunk in whole]
    wanted += [within(root, start) for root, start in spans if start]
    return joined(database.numbers(statement.where(each)) for each in wanted)


def list_beneath(
    database: Database, roots: Roots, folders: Iterable[bytes]
) -> Iterator[tuple[Root, list[FileRow]]]:
    for root, start in roots.spans(folders):
        yield root, _file_rows(database.tuples(_listing.where(within(root, start))))


def list_at(
    database: Database, roots: Roots, files: Iterable[bytes]
) -> Iterator[tuple[Root, list[FileRow]]]:
    by_root = defaultdict(list)
    for file in files:
        for root in roots.above(file):
            by_root[root].append(file.removeprefix(root.path))
    for root, paths in by_root.items():
        statement = _listing.where(photos.c.root == root.number, photos.c.path.in_(AMONG))
        yield root, _file_rows(database.rows_among(statement, paths))


def list_twins(database: Database, roots: Roots, file: bytes) -> Iterator[FileRow]:
    """The photos whose RAW twin is this file."""
    folder = parent_of(file)
    for root in roots.above(file):
        near = within(root, folder.removeprefix(root.path))
        rows = database.rows(_listing.where(near, photos.c.raw_twin == file[len(folder) :]))
        yield from (row for row in _file_rows(rows) if parent_of(root.path + row.path) == folder)


def sample(database: Database, root: Root, count: int) -> list[Photo]:
    """A few photos, spread over all that a root has."""
    numbers = database.numbers(gather(photos.c.number).where(within(root, b""), PRESENT))
    chosen = numbers[:: max(1, len(numbers) // count)][:count]
    return list(by_number(database, chosen.tolist()).values())


def sizes_in(database: Database, root: Root) -> np.ndarray:
    return database.numbers(gather(photos.c.size).where(within(root, b""), PRESENT))


def all_contents(database: Database) -> np.ndarray:
    return np.unique(database.numbers(gather(photos.c.content)))


def used_contents(database: Database, numbers: Iterable[int]) -> set[int]:
    return {row.content for row in database.rows_with(photos.c.content, numbers, photos.c.content)}


def content_sizes(database: Database) -> np.ndarray:
    known = gather(contents.c.probe).where(contents.c.probe.is_not(None))
    return database.numbers(known) >> SIZE_SHIFT


def contents_like(database: Database, quick_hashes: Iterable[int]) -> dict[int, Fingerprint]:
    """The contents that have one of these quick hashes, by their numbers."""
    return _fingerprints(database, contents.c.probe, quick_hashes)


def fingerprints(database: Database, numbers: Iterable[int]) -> dict[int, Fingerprint]:
    """Of those of these contents that have one."""
    return _fingerprints(database, contents.c.number, numbers)


def _fingerprints(database: Database, column: Any, among: Iterable[int]) -> dict[int, Fingerprint]:
    rows = database.rows_with(column, among, contents.c.number, contents.c.probe, contents.c.digest)
    return {row.number: Fingerprint(*row[1:]) for row in rows if row.probe is not None}


def thumbnails(database: Database, numbers: Iterable[int]) -> dict[int, bytes]:
    """By content, for those uploads that keep one."""
    return dict(database.rows_with(tables.thumbnails.c.content, numbers))


def has_thumbnails(database: Database) -> bool:
    return database.has(select(tables.thumbnails.c.content))


def all_skips(database: Database) -> dict[bytes, Skip]:
    return {row[0]: Skip(*row) for row in database.rows(select(skips))}


def choices(database: Database) -> dict[str, dict[int, Any]]:
    """What `add` was last told, by the option's name and then by root."""
    found: dict[str, dict[int, Any]] = {}
    for root, name, value in database.rows(select(tables.choices)):
        found.setdefault(name, {})[root] = json.loads(value)
    return found


def _file_rows(rows: Iterable[Any]) -> list[FileRow]:
    return list(map(tuple.__new__, repeat(FileRow), rows))  # with no Python code for each row


def within(root: Root, start: bytes) -> ColumnElement[bool]:
    if not start:
        return photos.c.root == root.number
    after = start[:-1] + b"0"  # the byte after /
    return and_(photos.c.root == root.number, photos.c.path >= start, photos.c.path < after)


def _photo(database: Database, row: Any) -> Photo:
    file = None if row[4] is None else StoredFile(*row[4:11])
    try:
        described, own = map(json.loads, row[11:13])
        photo = Photo(row[0], row[1], row[2], row[3], file, described, own, row[13])
        if type(photo.id) is str and (file is None or b"\0" not in file.path):
            return photo
    except (ValueError, TypeError):
        pass
    raise database.damaged(f"the row of the photo {row[1]!r} cannot be read")
