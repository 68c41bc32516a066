"""Every release must open the collections that earlier ones wrote."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import mmsearch
from benchmarks.cheap_model import random_vectors
from mmsearch.catalog import tables
from mmsearch.errors import CollectionError
from tests.collection.looking import counts, ids

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def old(tmp_path):
    return mmsearch.Collection(shutil.copytree(FORMAT_1 / "collection", tmp_path / "collection"))


def test_format_1_is_searched_without_its_photos(old):
    assert (len(old), old.info().missing) == (4, 1)
    assert old.search("a red circle")[0].path.name == "IMG_0001.png"
    assert old.search("IMG_0002")[0].path.name == "IMG_0002.png"
    assert ids(old.search("a shape", where={"price": {">": 9}, "tags": "sale"})) == ["sku-1"]
    [hit] = old.search("a shape", folder="Rome 2019", taken="2019-06", where={"album": "Rome"})
    assert old.search_sentences(hit)[0].text == "A red circle."


def test_format_1_recognises_its_photos_and_is_written_to(old, tmp_path):
    before = {hit.path.name: hit.id for hit in old.search("a shape") if hit.path}
    library = shutil.copytree(FORMAT_1 / "shapes", tmp_path / "shapes")
    assert counts(old.add(library)) == {"moved": 3, "missing": 1}
    assert {hit.path.name: hit.id for hit in old.search("a shape", folder=library)} == before
    assert (old.prune(), old.remove(ids="sku-1"), len(old)) == (1, 1, 3)


def test_the_migrations_make_the_tables_that_the_code_uses(photos):
    photos.add_vectors(random_vectors(1))
    options = {"include_name": lambda name, *_: not (name or "").startswith("words")}
    with photos._catalog.database.connect() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.schema) == []
        assert context.get_current_revision() == str(tables.FORMAT)


def test_a_newer_format_is_refused_even_by_one_who_had_it_open(photos, reopen):
    photos.add_vectors(random_vectors(1))
    with photos._catalog.database.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    for use in (reopen, lambda: photos.add_vectors(random_vectors(1))):
        with pytest.raises(CollectionError, match="newer release.*Upgrade"):
            use()


def drop_a_table(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("DROP TABLE head")


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 1000),
        lambda file: file.write_bytes(file.read_bytes()[:50_000]),
        drop_a_table,
    ],
)
def test_a_damaged_catalogue_is_refused_and_left_alone(folder, cheap, library, damage):
    with mmsearch.Collection(folder, model=cheap) as photos:
        photos.add(library)
    damage(file := folder / "catalog.sqlite")
    before = file.read_bytes()
    with pytest.raises(CollectionError, match="damaged.*backup"):
        mmsearch.Collection(folder, model=cheap).add(library)
    assert file.read_bytes() == before
