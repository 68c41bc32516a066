"""Read the moments of videos. Each is a part of its content, with a vector of its own."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sqlalchemy import Select, bindparam, func, select

from mmsearch.catalog.database import AMONG, Database, gather
from mmsearch.catalog.photos import LONGEST_VECTOR, PRESENT, longer_than, unpack_vectors
from mmsearch.catalog.records import Photo
from mmsearch.catalog.tables import parts, photos
from mmsearch.index.part_ids import FIRST_FURTHER_PART, photo_of, place_of

_of_photos = parts.join(photos, photos.c.content == parts.c.content)
_id = photos.c.number + parts.c.place * bindparam("step", FIRST_FURTHER_PART, photos.c.size.type)
_searchable = (PRESENT, parts.c.place > 0)

ANY = select(parts.c.content).limit(1)
COUNTS = select(parts.c.content, func.count()).where(parts.c.content.in_(AMONG)).group_by("content")


def further_ids(database: Database) -> np.ndarray:
    """The index's ids of all moments but each video's first."""
    return database.numbers(gather(_id).select_from(_of_photos).where(*_searchable))


def further_vectors(
    database: Database, ids: np.ndarray, dimension: int
) -> tuple[np.ndarray, np.ndarray]:
    """Those of these ids that are searchable, and their vectors."""
    statement = select(_id, parts.c.vector).select_from(_of_photos).where(*_searchable)
    rows = [row for _, row in by_place(database, statement, parts.c.place, ids)]
    found, vectors = unpack_vectors(database, rows, dimension)
    sound = ~longer_than(vectors, LONGEST_VECTOR)
    return found[sound], vectors[sound]


def by_place(
    database: Database, statement: Select[Any], column: Any, ids: np.ndarray
) -> Iterator[tuple[int, Any]]:
    """The rows for the index's ids, each after its place, which is in `column`."""
    statement = statement.where(photos.c.number.in_(AMONG), column == bindparam("place"))
    for place in np.unique(place_of(ids)).tolist():
        numbers = photo_of(ids[place_of(ids) == place]).tolist()
        yield from ((place, row) for row in database.rows_among(statement, numbers, place=place))


def counts(database: Database, numbers: Iterable[int]) -> dict[int, int]:
    """How many moments each of these photos has, if it is a video."""
    if not database.rows(ANY):
        return {}
    statement = select(photos.c.number, func.count()).select_from(_of_photos)
    statement = statement.where(photos.c.number.in_(AMONG)).group_by(photos.c.number)
    return dict(database.rows_among(statement, numbers))


def times(database: Database, listed: Iterable[Photo]) -> dict[int, dict[int, float]]:
    """For each video among these photos, by its number, the seconds of each place."""
    videos = {photo.number: photo.content for photo in listed if photo.is_video}
    by_content: dict[int, dict[int, float]] = {content: {} for content in videos.values()}
    columns = parts.c.content, parts.c.place, parts.c.seconds
    for content, place, seconds in database.rows_with(parts.c.content, by_content, *columns):
        by_content[content][place] = seconds
    return {number: by_content[content] for number, content in videos.items()}
