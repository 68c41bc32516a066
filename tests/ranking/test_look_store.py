import sqlite3
from contextlib import closing

import pytest

from mmsearch import CollectionError
from mmsearch.catalog import sweeping
from mmsearch.ranking import look_store
from mmsearch.ranking.look_store import LookStore


@pytest.fixture
def store(tmp_path):
    return LookStore(tmp_path / "refined.sqlite")


def test_past_the_cap_the_oldest_go_but_not_those_of_uploads(store, monkeypatch):
    monkeypatch.setenv("MMSEARCH_REFINED_GB", "0.0005")
    keys = [bytes([number]) for number in range(40)]
    for key in keys:
        store.write({key: key * 40_000}, has_file=key != keys[0])
    kept = store.read(keys)
    assert list(kept) == [keys[0], *keys[1 - len(kept) :]] and 8 < len(kept) < 13
    assert store.file.stat().st_size < 600_000


def test_an_interrupted_upgrade_still_rewrites_the_file(store, monkeypatch):
    kept = (7).to_bytes(8) + b"k" * 16
    store.write({kept[8:]: b"kept", b"r" * 16: b"removed " * 9000})
    with closing(sqlite3.connect(store.file)) as old, old:
        old.execute("PRAGMA secure_delete = OFF")
        old.execute("DELETE FROM looks WHERE rowid = 2")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sweeping, "vacuum", interrupt)
        store.upgrade([kept])
    store.upgrade([kept])
    assert b"removed" not in store.file.read_bytes()
    assert store.read([kept]) == {kept: b"kept"} and store.owners() == {7}


def test_a_copy_has_every_look(store, tmp_path, monkeypatch):
    monkeypatch.setattr(look_store, "ROWS_A_COMMIT", 3)
    looks = {bytes([number]): b"look %d" % number for number in range(10)}
    store.write(looks)
    store.copy_to(tmp_path / "copy.sqlite")
    assert LookStore(tmp_path / "copy.sqlite").read(looks) == looks


def test_damage_reads_as_absence(store):
    store.write({b"a": b"first", b"b": b"second"})
    with closing(sqlite3.connect(store.file)) as file, file:
        file.execute("UPDATE looks SET look = 'fir5t' WHERE rowid = 1")
    assert store.read([b"a", b"b"]) == {b"b": b"second"}
    store.file.write_bytes(b"no database" * 100)
    assert store.read([b"b"]) == {}
    with pytest.raises(CollectionError, match="delete it"):
        store.write({b"a": b"first"})
