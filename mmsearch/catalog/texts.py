"""What OCR has read in each content. Every photo of that content has a copy, as a field."""

from collections.abc import Iterable

import numpy as np
from sqlalchemy import bindparam, exists, select

from mmsearch.catalog.database import Database, gather
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.tables import photos, texts
from mmsearch.catalog.words import READ_FIELD


def of_contents(database: Database, numbers: Iterable[int]) -> dict[int, str]:
    statement = select(texts).where(texts.c.content.in_(bindparam("among", expanding=True)))
    return {row.content: row.text for row in database.rows_among(statement, numbers)}


def unread_photos(database: Database) -> np.ndarray:
    """Those with a file, whose content has not been looked at for text."""
    is_read = exists().where(texts.c.content == photos.c.content)
    has_file = photos.c.state == int(State.PRESENT), photos.c.root.is_not(None)
    return database.numbers(gather(photos.c.number).where(*has_file, ~is_read))


def with_text(photo: Photo, text: str) -> Photo:
    if photo.file_metadata.get(READ_FIELD, "") == text:
        return photo
    fields = {name: value for name, value in photo.file_metadata.items() if name != READ_FIELD}
    return photo._replace(file_metadata=fields | ({READ_FIELD: text} if text else {}))
