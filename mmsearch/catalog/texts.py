"""The photos that have given words, and what OCR has read in each content."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import Select, bindparam, exists, func, select, text

from mmsearch.catalog.database import Database, gather
from mmsearch.catalog.keys import NO_DATE, TEXT, text_key
from mmsearch.catalog.records import Photo
from mmsearch.catalog.tables import fields, texts, words
from mmsearch.catalog.words import READ_FIELD
from mmsearch.runtime.iteration import chunks

MOST_TOKENS = 900  # in one statement
COMMON = 5000  # photos with a word, past which they are not counted
_have_token = select(words.c.photo).where(words.c.token == bindparam("token"))
_rarity = select(func.count()).select_from(_have_token.limit(COMMON).subquery())


def with_words(database: Database, wanted: Sequence[str]) -> np.ndarray:
    """The photos that have all of these tokens, in order."""
    tokens = [token.encode() for token in dict.fromkeys(wanted)]
    if len(tokens) > 1:
        tokens.sort(key=lambda token: database.rows(_rarity, token=token)[0][0])
    values = {f"token{place}": token for place, token in enumerate(tokens)}
    return np.sort(database.numbers(_with_tokens(len(tokens)), **values))


def known_words(database: Database, tokens: Iterable[str]) -> set[str]:
    """Those of these tokens that some photo has."""
    found: set[str] = set()
    for chunk in chunks(map(str.encode, tokens), MOST_TOKENS):
        values = {f"token{place}": token for place, token in enumerate(chunk)}
        listed = ", ".join(f"(:{name})" for name in values)
        statement = text(
            f"SELECT column1 FROM (VALUES {listed}) AS wanted "
            "WHERE EXISTS (SELECT 1 FROM words WHERE token = column1)"
        )
        found.update(token.decode() for (token,) in database.rows(statement, **values))
    return found


def distinct_texts(database: Database, name: str) -> set[str]:
    """The texts that a field has, if it is none of COLUMN_FIELDS."""
    rows = fields.c.name == text_key(name), fields.c.value >= TEXT, fields.c.value < NO_DATE
    values = database.rows(select(fields.c.value).where(*rows).distinct())
    return {value[1:].decode(errors="replace") for (value,) in values}


@cache  # making a statement takes longer than running this one
def _with_tokens(count: int) -> Select[Any]:
    """Goes through the photos of the first token, and looks each up under the others."""
    other = words.alias()
    others = (
        exists().where(other.c.token == bindparam(f"token{place}"), other.c.photo == words.c.photo)
        for place in range(1, count)
    )
    return gather(words.c.photo).where(words.c.token == bindparam("token0"), *others)


def of_contents(database: Database, numbers: Iterable[int]) -> dict[int, str]:
    return dict(database.rows_with(texts.c.content, numbers))


def with_text(photo: Photo, text: str) -> Photo:
    if photo.file_metadata.get(READ_FIELD, "") == text:
        return photo
    fields = {name: value for name, value in photo.file_metadata.items() if name != READ_FIELD}
    return photo._replace(file_metadata=fields | ({READ_FIELD: text} if text else {}))
