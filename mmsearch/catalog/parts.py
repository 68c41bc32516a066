"""Read the moments of videos. Each is a part of its content, with a vector of its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlalchemy import bindparam, func, select

from mmsearch.catalog.database import AMONG, Database, gather
from mmsearch.catalog.photos import LONGEST_VECTOR, longer_than, unpack_vectors
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.tables import parts, photos
from mmsearch.index.part_ids import FIRST_FURTHER_PART, photo_of, place_of

_of_photos = parts.join(photos, photos.c.content == parts.c.content)
_id = photos.c.number + parts.c.place * bindparam("step", FIRST_FURTHER_PART, photos.c.size.type)
_searchable = (photos.c.state == int(State.PRESENT), parts.c.place > 0)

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
    statement = statement.where(photos.c.number.in_(AMONG), parts.c.place == bindparam("place"))
    rows: list[Any] = []
    for place in np.unique(place_of(ids)).tolist():
        numbers = photo_of(ids[place_of(ids) == place]).tolist()
        rows += database.rows_among(statement.params(place=place), numbers)
    found, vectors = unpack_vectors(database, rows, dimension)
    sound = ~longer_than(vectors, LONGEST_VECTOR)
    return found[sound], vectors[sound]


def counts(database: Database, numbers: Iterable[int]) -> dict[int, int]:
    """How many moments each of these photos has, if it is a video."""
    if not database.rows(ANY):
        return {}
    statement = select(photos.c.number, func.count()).select_from(_of_photos)
    statement = statement.where(photos.c.number.in_(AMONG)).group_by(photos.c.number)
    return {row[0]: row[1] for row in database.rows_among(statement, numbers)}


def times(database: Database, listed: Iterable[Photo]) -> dict[int, dict[int, float]]:
    """For each video among these photos, by its number, the seconds of each place."""
    videos = {photo.number: photo.content for photo in listed if photo.is_video}
    by_content: dict[int, dict[int, float]] = {content: {} for content in videos.values()}
    statement = select(parts.c.content, parts.c.place, parts.c.seconds)
    for row in database.rows_among(statement.where(parts.c.content.in_(AMONG)), by_content):
        by_content[row.content][row.place] = row.seconds
    return {number: by_content[content] for number, content in videos.items()}
