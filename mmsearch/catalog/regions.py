"""Read the regions of photos and of videos' moments. Each has one row of bytes, or none."""

import numpy as np
from sqlalchemy import select

from mmsearch.catalog import parts, photos, tables
from mmsearch.catalog.database import Database
from mmsearch.index.part_ids import part_id

_of_photos = (
    select(tables.photos.c.number, tables.regions.c.regions)
    .join(tables.regions, tables.regions.c.content == tables.photos.c.content)
    .where(photos.PRESENT)
)


def of_ids(database: Database, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the index's ids that are present and have regions, and their uint8 rows."""
    found, rows = [], []
    for place, (number, row) in parts.by_place(database, _of_photos, tables.regions.c.place, ids):
        found.append(part_id(number, place))
        rows.append(row)
    length = len(rows[0]) if rows else 0
    if any(type(row) is not bytes or len(row) != length for row in rows):
        raise database.damaged("a photo's regions have the wrong length")
    packed = np.frombuffer(bytearray().join(rows), np.uint8)
    return np.array(found, np.int64), packed.reshape(len(rows), length)
