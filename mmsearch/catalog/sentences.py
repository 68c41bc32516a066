"""Read sentences, and keep each model's reconstructions of them."""

import hashlib
from collections.abc import Iterable

import numpy as np
from sqlalchemy import delete, exists, func, select

from mmsearch.catalog.database import AMONG, Database, gather
from mmsearch.catalog.photos import VECTOR, longer_than, unpack_vectors
from mmsearch.catalog.tables import reconstructions, sentences

LONGEST_RECONSTRUCTION = 1e4


def digest_of(sentence: str) -> bytes:
    return hashlib.sha256(sentence.encode()).digest()


def numbers_of(database: Database, texts: Iterable[str]) -> dict[str, int]:
    wanted, columns = {digest_of(text): text for text in texts}, sentences.c
    rows = database.rows_with(columns.digest, wanted, columns.digest, columns.number)
    return {wanted[digest]: number for digest, number in rows}


def texts_of(database: Database, numbers: Iterable[int]) -> dict[int, str]:
    rows = database.rows_with(sentences.c.number, numbers)
    for row in rows:
        if type(row.text) is not bytes or hashlib.sha256(row.text).digest() != row.digest:
            raise database.damaged(f"the sentence {row.text!r:.80} has changed")
    return {row.number: row.text.decode() for row in rows}


def all_numbers(database: Database) -> np.ndarray:
    return np.sort(database.numbers(gather(sentences.c.number)))


def count(database: Database) -> int:
    return database.rows(select(func.count()).select_from(sentences))[0][0]


def cached_vectors(
    database: Database, model: str, numbers: Iterable[int], dimension: int
) -> tuple[np.ndarray, np.ndarray]:
    statement = select(reconstructions.c.sentence, reconstructions.c.vector).where(
        reconstructions.c.model == model, reconstructions.c.sentence.in_(AMONG)
    )
    found, stored = unpack_vectors(database, database.rows_among(statement, numbers), dimension)
    sound = ~longer_than(stored, LONGEST_RECONSTRUCTION)  # the others are made again
    return found[sound], stored[sound]


def cache_vectors(database: Database, model: str, numbers: list[int], vectors: np.ndarray) -> None:
    """It changes no answer, so it makes no revision."""
    own = reconstructions.c.model == model, reconstructions.c.sentence.in_(numbers)
    rows = [(n, model, v.tobytes()) for n, v in zip(numbers, vectors.astype(VECTOR), strict=True)]
    with database.transaction() as connection:
        connection.execute(delete(reconstructions).where(*own))
        database.insert(connection, reconstructions, rows)
        is_removed = ~exists().where(sentences.c.number == reconstructions.c.sentence)
        connection.execute(delete(reconstructions).where(*own, is_removed))
