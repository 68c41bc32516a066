"""Read the small pictures that uploads may keep, since they have no file to show."""

from collections.abc import Iterable

from sqlalchemy import bindparam, select

from mmsearch.catalog.database import Database
from mmsearch.catalog.tables import thumbnails

_of_contents = select(thumbnails).where(
    thumbnails.c.content.in_(bindparam("among", expanding=True))
)


def by_content(database: Database, contents: Iterable[int]) -> dict[int, bytes]:
    return {row.content: row.image for row in database.rows_among(_of_contents, contents)}
