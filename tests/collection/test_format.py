"""Every release must open the collections that earlier ones wrote."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, Table, insert

import mmsearch
from benchmarks.cheap_model import random_vectors
from benchmarks.faults.format_1 import create_format_1
from mmsearch.catalog import tables, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.photos import lacking, numbers_of, thumbnails
from mmsearch.errors import CollectionError
from tests.collection.looking import counts, ids

FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).parent / f"format_{number}" for number in (1, 2, 3))
TABLES_1 = "head revisions roots locations contents photos fields skips sentences reconstructions"


@pytest.fixture
def format_1(folder, database):
    """The sample, not yet opened. On a server, it is the same rows in format 1's tables."""
    if database is None:
        return shutil.copytree(FORMAT_1 / "collection", folder)

    def fill(connection):
        create_format_1(connection)
        sample = f"file:{FORMAT_1 / 'collection/catalog.sqlite'}?immutable=1"
        with closing(sqlite3.connect(sample, uri=True)) as source:
            for name in [*TABLES_1.split(), "words"]:
                table = Table(name, MetaData(), autoload_with=connection)
                query = f"SELECT {', '.join(table.c.keys())} FROM {name}"
                if rows := source.execute(query).fetchall():
                    connection.execute(insert(table).values(rows))

    with closing(Catalog(folder, database)) as catalog:
        catalog.database.create(fill)
    return folder


@pytest.fixture
def old(format_1, database):
    with mmsearch.Collection(format_1, database=database) as collection:
        yield collection


def stored(folder, database):
    """The format, and every row of what cannot be made again."""
    with closing(Catalog(folder, database)) as catalog, catalog.database.connect() as connection:
        return {
            name: sorted(connection.exec_driver_sql(f"SELECT * FROM {name}").all())
            for name in ["alembic_version", "head", "locations", "contents", "photos", "sentences"]
        }


def test_the_migration_keeps_every_value(format_1, database):
    before = stored(format_1, database)
    with closing(Catalog(format_1, database)) as catalog:
        revision = catalog.revision()
    after = stored(format_1, database)
    assert (before.pop("alembic_version"), after["alembic_version"]) == ([("1",)], [("3",)])
    for name, rows in before.items():
        assert [row[: len(rows[0])] for row in after[name]] == [tuple(row) for row in rows]
    assert (revision.model, revision.unsound_contents) == ("default", None)
    assert {row.metadata_version for row in after["photos"]} == {1}


KILLED = """
import os, signal, sys
from sqlalchemy import Engine, event
import mmsearch

@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if statement.startswith("UPDATE alembic_version SET version_num='3'"):
        os.kill(os.getpid(), signal.SIGKILL)

mmsearch.Collection(sys.argv[1], database=sys.argv[2] or None)
"""


def test_a_killed_migration_leaves_format_1_intact(format_1, database):
    before = stored(format_1, database)
    killed = subprocess.run([sys.executable, "-c", KILLED, format_1, database or ""])
    assert killed.returncode == -signal.SIGKILL
    assert stored(format_1, database) == before
    with mmsearch.Collection(format_1, database=database) as photos:
        assert len(photos) == 4


@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
def test_a_read_only_format_1_is_searched_and_left_as_it_is(model, tmp_path, folder_mode):
    writable = shutil.copytree(FORMAT_1 / "collection", tmp_path / "writable")
    expected = ids(mmsearch.Collection(writable).search("IMG_0002"))  # also imports all it needs
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        folder = shutil.copytree(FORMAT_1 / "collection", Path(scratch) / "collection")
        (file := folder / "catalog.sqlite").chmod(0o444)
        folder.chmod(folder_mode)
        before, user = file.read_bytes(), os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with mmsearch.Collection(folder, model=model) as photos:
                assert ids(photos.search("IMG_0002")) == expected
                assert ids(photos.search("a shape", where={"tags": "sale"})) == ["sku-1"]
                with pytest.raises(CollectionError, match="may write"):
                    photos.remove(ids="sku-1")
        finally:
            os.seteuid(user)
        assert file.read_bytes() == before


def test_parts_and_thumbnails_go_with_their_content(photos):
    photos.add_vectors(random_vectors(2), ids=["a", "b"])
    catalog = photos._catalog
    contents = [row.number for row in catalog.database.rows(tables.contents.select())]
    with catalog.write() as writer:
        writer.save_thumbnails(dict.fromkeys(contents, b"image"))
        for content in contents:
            writer.add_parts(content, zip([0.0, 1.5], random_vectors(2), strict=True))
    photos.remove(ids="a")
    assert thumbnails(catalog.database, contents) == {max(contents): b"image"}
    assert [row.content for row in catalog.database.rows(tables.parts.select())] == [
        max(contents)
    ] * 2


def test_format_1_is_searched_without_its_photos(old):
    assert (len(old), old.info().missing) == (4, 1)
    assert old.search("a red circle")[0].path.name == "IMG_0001.png"
    assert old.search("IMG_0002")[0].path.name == "IMG_0002.png"
    assert old.search("IMG_0002.png")[0].matched == {"file": "IMG_0002.png"}
    assert old.search("sale")[0].matched == {"tags": "sale"}  # which format 1 did not search
    assert ids(old.search("a shape", where={"price": {">": 9}, "tags": "sale"})) == ["sku-1"]
    [hit] = old.search("a shape", folder="Rome 2019", taken="2019-06", where={"album": "Rome"})
    assert old.search_sentences(hit)[0].text == "A red circle."


def test_format_1_recognises_its_photos_and_is_written_to(old, tmp_path):
    before = {hit.path.name: hit.id for hit in old.search("a shape") if hit.path}
    library = shutil.copytree(FORMAT_1 / "shapes", tmp_path / "shapes")
    assert counts(old.add(library)) == {"moved": 3, "missing": 1}
    assert {hit.path.name: hit.id for hit in old.search("a shape", folder=library)} == before
    assert (old.prune(), old.remove(ids="sku-1"), len(old)) == (1, 1, 3)


@pytest.mark.parametrize("stored", [FORMAT_2, FORMAT_3], ids=["2", "3"])
def test_later_formats_open_whole(tmp_path, stored):
    sample = shutil.copytree(stored, tmp_path / "sample")
    with mmsearch.Collection(sample / "collection") as photos:
        assert (len(photos), photos.info().missing, photos.info().model) == (6, 1, "default")
        film = photos.search("an orange square")[0]
        assert (film.path.name, film.seconds) == ("film.mp4", 5)
        assert photos.search("LH1234")[0].matched == {"ocr_text": "Flight LH1234"}
        assert photos.get(where={"tags": "sale"})[0].thumbnail.startswith(b"\xff\xd8")
        [hit] = photos.search("a shape", taken="2019-06", where={"album": "Rome"})
        assert photos.search_sentences(hit)[0].text == "A red circle."
        if stored == FORMAT_3:
            assert hit.added and photos.info().folders[0].exclude == ["*.gif"]
            assert not len(lacking(photos._catalog.database, tables.regions))
        shutil.copy(sample / "shapes/film.mp4", sample / "shapes/again.mp4")
        assert counts(photos.add(sample / "shapes")) == {"added": 1, "moved": 5, "missing": 1}


def test_the_migrations_make_the_tables_that_the_code_uses(old):
    with old._catalog.database.connect() as connection:
        context = MigrationContext.configure(connection)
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


def test_a_damaged_catalogue_is_not_half_migrated(tmp_path):
    file = shutil.copytree(FORMAT_2 / "collection", tmp_path / "old") / "catalog.sqlite"
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("UPDATE photos SET user_metadata = '{' WHERE id = 'sku-1'")
    before = file.read_bytes()
    with pytest.raises(CollectionError, match="damaged.*backup"):
        mmsearch.Collection(file.parent)
    assert file.read_bytes() == before


def test_words_are_looked_up_alike_in_every_database(photos):
    rows = [{"title": "red fox", "city": "Zürich"}, {"title": "red hen"}, {"title": "fox 東京"}]
    names = photos.add_vectors(random_vectors(3), metadata=rows).ids
    with photos._catalog.snapshot() as view:
        numbers = [numbers_of(view.database, [name])[name] for name in names]
        assert texts.with_words(view.database, ["fox", "red"]).tolist() == numbers[:1]
        assert texts.with_words(view.database, ["red"]).tolist() == numbers[:2]
        many = ["hen", "東京", *(f"absent{number}" for number in range(1500))]
        assert texts.known_words(view.database, many) == {"hen", "東京"}
        assert texts.distinct_texts(view.database, "city") == {"Zürich"}
