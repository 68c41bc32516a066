import sqlite3
from contextlib import closing

import pytest

from mmsearch import CollectionError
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


def test_damage_reads_as_absence(store):
    store.write({b"a": b"first", b"b": b"second"})
    with closing(sqlite3.connect(store.file)) as file, file:
        file.execute("UPDATE looks SET look = 'fir5t' WHERE rowid = 1")
    assert store.read([b"a", b"b"]) == {b"b": b"second"}
    store.file.write_bytes(b"no database" * 100)
    assert store.read([b"b"]) == {}
    with pytest.raises(CollectionError, match="delete it"):
        store.write({b"a": b"first"})
