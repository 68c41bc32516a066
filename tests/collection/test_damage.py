"""SQLite's limits are no damage, and damage gives no traceback and no absurd score."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import text

from benchmarks.cheap_model import picture, random_vectors
from benchmarks.faults.flipped_bits import fill, flip_bits
from mmsearch.errors import CollectionError
from tests.collection.looking import everything, ids


@pytest.fixture
def database():
    """All of this is SQLite's."""


@pytest.fixture
def limited(monkeypatch):
    """As SQLite before 3.32, and as if 1 GB were 4 kB."""
    connect = sqlite3.connect

    def connect_with_limits(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 4000)
        return connection

    return lambda: monkeypatch.setattr(sqlite3, "connect", connect_with_limits)


def test_long_lists_and_long_results_stay_within_the_limits(photos, limited, library):
    names = list(map(str, range(1200)))
    photos.add_vectors(random_vectors(1200), ids=names, metadata=[{"n": n} for n in range(1200)])
    photos.add(library)
    limited()
    photos.update({"seen": True}, ids=names)
    assert len(everything(photos, where={"n": list(range(1200))})) == 1200
    assert ids(photos.get(names, sort="-n")) == names[::-1] and len(photos.get()) == 1206
    with pytest.warns(UserWarning, match="nowhere"):
        assert len(photos.get(folder=["2019", "nowhere"])) == 2
    assert photos.duplicates() == []
    with pytest.raises(CollectionError, match="could not do this.*too big") as caught:
        photos.update({"note": "x" * 5000}, ids="0")
    assert "damaged" not in str(caught.value)


def test_a_statement_that_sqlite_cannot_run_is_not_called_damage(photos):
    photos.add_vectors(random_vectors(1))
    with pytest.raises(CollectionError, match="could not do this.*no such module"):
        photos._catalog.database.rows(text("CREATE VIRTUAL TABLE other USING fts99(terms)"))


def altered(reopen, folder, library, statement, *values):
    with reopen() as photos:
        fill(photos, library)
    shutil.rmtree(folder / "snapshots", ignore_errors=True)
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as connection, connection:
        connection.execute(statement, values)
    return reopen()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE photos SET root = root + 64",
        "UPDATE photos SET path = CAST(path AS TEXT)",
        "UPDATE photos SET id = CAST(x'ff' AS TEXT) WHERE id = 'a'",
        "UPDATE contents SET vector = 7",
        "UPDATE sentences SET text = x'ff'",
    ],
)
def test_a_broken_row_is_called_damage(reopen, folder, tmp_path, statement):
    photos = altered(reopen, folder, tmp_path / "library", statement)
    with pytest.raises(CollectionError, match="damaged.*backup"):
        everything(photos)
        photos.search_sentences(picture(0))


@pytest.mark.parametrize("number", [1e36, np.nan])
def test_a_huge_vector_is_left_out_and_named(reopen, folder, tmp_path, caplog, number):
    vector = np.full(192, number, "<f4").tobytes()
    statement = "UPDATE contents SET vector = ? WHERE number IN "
    statement += "(SELECT content FROM photos WHERE id = 'b')"
    hits = everything(altered(reopen, folder, tmp_path / "library", statement, vector))
    assert len(hits) == 8 and all(abs(hit.score) < 10 for hit in hits)
    assert "are damaged: b." in caplog.text


def test_flipped_bits(tmp_path):
    assert set(flip_bits(tmp_path, flips=20, seed=1)) == {"answered", "a clear error"}
