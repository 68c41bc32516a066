"""Read the regions of photos and of videos' moments. Each has one row of bytes, or none."""

import numpy as np
from sqlalchemy import bindparam, exists, select

from mmsearch.catalog.database import AMONG, Database, gather
from mmsearch.catalog.photos import PRESENT
from mmsearch.catalog.tables import photos, regions
from mmsearch.index.part_ids import part_id, photo_of, place_of

_of_photos = (
    select(photos.c.number, regions.c.regions)
    .join(regions, regions.c.content == photos.c.content)
    .where(photos.c.number.in_(AMONG), PRESENT, regions.c.place == bindparam("place"))
)


def of_ids(database: Database, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the index's ids that are present and have regions, and their uint8 rows."""
    found, rows = [], []
    for place in np.unique(place_of(ids)).tolist():
        numbers = photo_of(ids[place_of(ids) == place]).tolist()
        for number, row in database.rows_among(_of_photos, numbers, place=place):
            found.append(part_id(number, place))
            rows.append(row)
    length = len(rows[0]) if rows else 0
    if any(type(row) is not bytes or len(row) != length for row in rows):
        raise database.damaged("a photo's regions have the wrong length")
    packed = np.frombuffer(bytearray().join(rows), np.uint8)
    return np.array(found, np.int64), packed.reshape(len(rows), length)


def lacking(database: Database) -> np.ndarray:
    """The numbers of the present photos that have a file and no regions."""
    has_regions = exists().where(regions.c.content == photos.c.content)
    without = gather(photos.c.number).where(PRESENT, photos.c.root.is_not(None), ~has_regions)
    return np.sort(database.numbers(without))
