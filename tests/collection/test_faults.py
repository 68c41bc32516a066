import logging
import os
import shutil
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mmsearch
from benchmarks.cheap_model import random_vectors, write_photo
from mmsearch.catalog import database as databases
from mmsearch.catalog.postgres import PostgresDatabase
from mmsearch.catalog.writer import Writer
from mmsearch.errors import CollectionError, MMSearchError
from mmsearch.ingest import destination
from mmsearch.ingest.report import Interrupted
from mmsearch.runtime.cache_folder import cache_folder
from tests.collection.conftest import PASSWORD
from tests.collection.looking import by_path, counts, everything, ids

PROJECT = Path(__file__).parents[2]
# Adds one vector for each line that it reads, and holds the writer's lock in between.
ANOTHER_WRITER = """
import pathlib, sys
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Photo
catalog = Catalog(pathlib.Path(sys.argv[1]), sys.argv[2] or None)
with catalog.writer_lock():
    for name in sys.stdin:
        with catalog.write() as writer:
            [content] = writer.add_contents([[192**-0.5] * 192], [None])
            photo = Photo(writer.new_number(), name.strip(), content, 0, None, {}, {})
            writer.save_photos([photo], None)
        print("written", flush=True)
"""


@pytest.fixture
def many(tmp_path, monkeypatch):
    """Forty files, committed eight at a time."""
    monkeypatch.setattr(destination, "COMMIT_SECONDS", 0)
    for seed in range(40):
        write_photo(tmp_path / "many" / f"{seed}.png", seed)
    return tmp_path / "many"


def test_kills_and_full_disks_at_seeded_moments(database):
    command = [sys.executable, "-m", "benchmarks.faults.kills", "--kills", "6", "--full-disks", "3"]
    environment = os.environ | {"MMSEARCH_TEST_DATABASE": database or ""}
    ended = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_ctrl_c_as_a_bulk_insert_begins_is_still_ctrl_c(photos, monkeypatch):
    def interrupted(self, connection, table, rows):
        connection.connection.driver_connection.pgconn.send_query(b"COPY revisions FROM STDIN")
        raise KeyboardInterrupt

    photos.add_vectors(random_vectors(2, 0))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PostgresDatabase, "insert", interrupted)
        photos.add_vectors(random_vectors(3, 1))
    photos.add_vectors(random_vectors(1, 2))
    assert len(photos) == 3


def test_ctrl_c_saves_what_was_encoded_and_says_so(photos, many, encoder, monkeypatch):
    encode = encoder.encode_pixels

    def interrupted(pixels):
        if encoder.encoded >= 16:
            raise KeyboardInterrupt
        return encode(pixels)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="16 photos") as caught:
        patch.setattr(destination, "COMMIT_SECONDS", 1000)
        patch.setattr(encoder, "encode_pixels", interrupted)
        photos.add(many)
    assert caught.value.report.added == len(photos) == 16
    assert counts(photos.add(many)) == {"added": 24, "unchanged": 16}
    assert encoder.encoded == 40


def test_ctrl_c_inside_a_transaction_undoes_only_that(photos, many, monkeypatch):
    finish = Writer.finish

    def interrupted(writer):
        if writer.revision.photo_count == 16:
            raise KeyboardInterrupt
        finish(writer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "finish", interrupted)
        photos.add(many)
    assert len(photos) == len(by_path(photos)) == 16
    assert counts(photos.add(many)) == {"added": 24, "unchanged": 16}


@pytest.mark.parametrize("fault", ["deleted", "truncated", "stale"])
def test_the_index_is_rebuilt_without_the_photos(reopen, folder, library, tmp_path, fault):
    with reopen() as photos:
        photos.add(library / "2019")
        stale = shutil.copytree(folder / "snapshots", tmp_path / "stale")
        photos.add(library)
        photos.remove(paths=library / "2019" / "a.bmp")
        before = ids(everything(photos))
    shutil.rmtree(library)
    if fault == "truncated":
        for file in filter(Path.is_file, (folder / "snapshots").rglob("*")):
            os.truncate(file, file.stat().st_size // 2)
    else:
        shutil.rmtree(folder / "snapshots")
    if fault == "stale":
        stale.rename(folder / "snapshots")
    assert ids(everything(reopen())) == before


def test_a_restored_backup_does_not_meet_the_index_of_its_lost_future(folder, cheap, tmp_path):
    vectors = random_vectors(3)
    with mmsearch.Collection(folder, model=cheap) as photos:
        photos.add_vectors(vectors[0], ids="kept")
        backup = shutil.copy(folder / "catalog.sqlite", tmp_path / "backup")
        photos.add_vectors(vectors[1], ids="lost")
    shutil.copy(backup, folder / "catalog.sqlite")
    photos.add_vectors(vectors[2], ids="later")
    [hit] = photos.search(like="later", k=1)
    assert (hit.id, hit.score) == ("later", pytest.approx(1))


def test_threads_search_while_one_adds(photos, reopen, many, library):
    photos.add(library)
    done = threading.Event()

    def watch(collection):
        seen = [6]
        while not done.wait(0.005):
            seen.append(len(by_path(collection)))
        return [*seen, len(by_path(collection))]

    with ThreadPoolExecutor(3) as pool:
        watchers = pool.map(watch, [photos, photos, reopen()])
        try:
            photos.add(many)
        finally:
            done.set()
        assert all(seen == sorted(seen) and seen[-1] == 46 for seen in watchers)


def test_writers_that_start_together_take_turns(photos, reopen):
    def write(number, collection):
        return collection.add_vectors(random_vectors(5, number)).ids

    with ThreadPoolExecutor(4) as pool:
        given = sum(pool.map(write, range(4), [photos, photos, reopen(), reopen()]), [])
    assert sorted(ids(everything(photos))) == sorted(set(given)) and len(photos) == 20


def test_another_process_is_seen_waited_for_and_outlived(photos, folder, database, monkeypatch):
    photos.add_vectors(random_vectors(1), ids="first")
    assert ids(everything(photos)) == ["first"]
    command = [sys.executable, "-c", ANOTHER_WRITER, folder, database or ""]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        print("second", file=other.stdin, flush=True)
        assert other.stdout.readline() == "written\n"
        assert sorted(ids(everything(photos))) == ["first", "second"]
        with monkeypatch.context() as patch, pytest.raises(CollectionError, match="Another writer"):
            patch.setattr(databases, "WAIT_SECONDS", 0.1)
            photos.remove(ids="first")
        other.kill()
    assert photos.remove(ids="first") == 1


def test_one_database_holds_several_collections_for_several_machines(postgres, cheap, tmp_path):
    def collection(place, option=""):
        return mmsearch.Collection(tmp_path / place, model=cheap, database=postgres + option)

    collection("here/Shop").add_vectors(random_vectors(2), ids=["a", "b"])
    collection("here/shop").add_vectors(random_vectors(1), ids="c")
    with pytest.raises(CollectionError, match=r"belongs to the folder .*here/Shop.*\?collection="):
        collection("there/Shop")
    assert sorted(ids(everything(collection("there/Shop", "?collection=Shop")))) == ["a", "b"]
    assert ids(everything(collection("there/other", "?collection=shop"))) == ["c"]
    (tmp_path / "there").rename(tmp_path / "moved")
    assert len(collection("moved/Shop")) == 2
    with pytest.raises(CollectionError, match="is 'shop' on .* there is no 'other'"):
        collection("moved/other")
    assert not list(tmp_path.rglob("*.sqlite"))


def test_a_folder_never_gets_a_second_catalogue(postgres, cheap, folder, tmp_path):
    mmsearch.Collection(folder, model=cheap, database=postgres).add_vectors(random_vectors(1))
    with pytest.raises(CollectionError, match="on PostgreSQL.*database="):
        mmsearch.Collection(folder)
    mmsearch.Collection(tmp_path / "local", model=cheap).add_vectors(random_vectors(1))
    with pytest.raises(CollectionError, match="in its folder.*clone"):
        mmsearch.Collection(tmp_path / "local", database=postgres)


def test_a_database_that_cannot_hold_all_text_is_refused(postgres, cheap, folder):
    import psycopg

    def collection(encoding):
        with psycopg.connect(postgres, autocommit=True) as server:
            server.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
        address = f"{postgres.rpartition('/')[0]}/{encoding}"
        return mmsearch.Collection(folder, model=cheap, database=address)

    with pytest.raises(CollectionError, match="LATIN1.*UTF8"):
        collection("latin1").add_vectors(random_vectors(1))
    photos = collection("sql_ascii")
    photos.add_vectors(random_vectors(1), ids="東京", metadata={"title": "東京"})
    assert ids(photos.get(where={"title": "東京"})) == ["東京"]


def test_a_new_folder_is_its_owners_alone_and_a_given_one_keeps_its_mode(
    photos, folder, cheap, tmp_path, monkeypatch
):
    photos.add_vectors(random_vectors(1))
    (given := tmp_path / "given").mkdir()
    given.chmod(0o755)
    mmsearch.Collection(given, model=cheap).add_vectors(random_vectors(1))
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    modes = [each.stat().st_mode & 0o777 for each in (folder, cache_folder(), given)]
    assert modes == [0o700, 0o700, 0o755]


def test_no_password_reaches_a_log_an_error_or_a_file(postgres, cheap, folder, library, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sqlalchemy")
    with mmsearch.Collection(folder, model=cheap, database=postgres) as photos:
        photos.add(library)
        said = [repr(photos), repr(photos.info()), repr(everything(photos))]
    for wrong in (
        postgres.replace("tester", "stranger"),
        postgres.replace("tester:", f"tester:x@{PASSWORD}"),
        postgres.replace("://", ":"),
        f"{postgres}_absent?password={PASSWORD}",
        f"{postgres}?no_such_option=1",
    ):
        with pytest.raises(MMSearchError) as caught:
            mmsearch.Collection(folder, model=cheap, database=wrong)
        said += traceback.format_exception(caught.value)
    written = [file.read_bytes().decode("latin-1") for file in folder.rglob("*") if file.is_file()]
    assert PASSWORD not in "".join([*said, caplog.text, *written])
