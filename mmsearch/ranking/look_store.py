"""Keeps looks on disk, under a cap on their size. The file can be deleted at any time."""

import logging
import math
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsearch.catalog import sweeping
from mmsearch.errors import CollectionError, InputError
from mmsearch.runtime import forks
from mmsearch.runtime.iteration import chunks

logger = logging.getLogger(__name__)

FILE_NAME = "refined.sqlite"
DEFAULT_GIGABYTES = 10
WAIT_SECONDS = 10
OWNER_BYTES = 8  # start each key, and number the photo's content, so that its looks can be erased
DIGEST_BYTES = 16  # follow them. In mmsearch 0.1 they were the whole key.
ROWS_A_COMMIT = 1000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS looks (key BLOB UNIQUE, has_file INTEGER, checksum INTEGER, look BLOB);
CREATE INDEX IF NOT EXISTS looks_has_file ON looks (has_file);
"""
_COPY = "INSERT OR IGNORE INTO looks SELECT ?, has_file, checksum, look FROM looks WHERE key = ?"
_DROP_OLDEST = (
    "DELETE FROM looks WHERE rowid = (SELECT rowid FROM looks WHERE has_file = 1 ORDER BY rowid)"
)


@dataclass(frozen=True)
class LookStore:
    file: Path

    def read(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that it has, and that are whole."""
        if not self.file.exists():
            return {}
        select = "SELECT checksum, CAST(look AS BLOB) FROM looks WHERE key IN (?, ?)"
        try:
            with self._connected() as store:
                rows = [
                    (key, *row)
                    for key in keys
                    for row in store.execute(select, (key, key[OWNER_BYTES:]))
                ]
        except CollectionError as error:
            logger.info("%s", error)
            return {}
        return {key: look for key, checksum, look in rows if zlib.crc32(look or b"") == checksum}

    def write(self, looks: Mapping[bytes, bytes], *, has_file: bool = True) -> None:
        """Past the cap the oldest go, but never those that no file could give again."""
        if looks:
            self._save([(k, has_file, zlib.crc32(v), v) for k, v in looks.items()], most_bytes())

    def _save(self, rows: list[Any], cap: float = math.inf) -> None:
        with self._connected() as store:
            store.executemany("INSERT OR REPLACE INTO looks VALUES (?, ?, ?, ?)", rows)
            while _used_bytes(store) > cap and store.execute(_DROP_OLDEST).rowcount:
                pass
            sweeping.commit(store, self.file)

    def owners(self) -> set[int]:
        with self._connected() as store:
            rows = store.execute("SELECT DISTINCT substr(key, 1, ?) FROM looks", [OWNER_BYTES])
            return {int.from_bytes(owner, signed=True) for (owner,) in rows}

    def erase(self, owners: Iterable[int]) -> None:
        """It commits at least once, which sweeps what a kill has left."""
        for chunk in [*chunks(owners, ROWS_A_COMMIT)] or [[]]:
            starts = [owner.to_bytes(OWNER_BYTES, signed=True) for owner in chunk]
            with self._connected() as store:
                ranges = [(start, start + b"\xff" * DIGEST_BYTES) for start in starts]
                store.executemany("DELETE FROM looks WHERE key BETWEEN ? AND ?", ranges)
                sweeping.commit(store, self.file)

    def upgrade(self, keys: Iterable[bytes]) -> None:
        """Give the looks of mmsearch 0.1 these keys. One that gets none was of a removed photo."""
        old = f"FROM looks WHERE length(key) = {DIGEST_BYTES}"
        with self._connected() as store:
            if not store.execute(f"SELECT 1 {old}").fetchone():
                return
            store.execute("PRAGMA cache_spill = ON")
            with store:
                store.executemany(_COPY, ((key, key[OWNER_BYTES:]) for key in keys))
                store.execute(f"DELETE {old}")
                # One old key stays until the file is rewritten, so that a kill cannot skip that.
                store.execute("INSERT INTO looks (key) VALUES (?)", [bytes(DIGEST_BYTES)])
            sweeping.vacuum(store, self.file)
            store.execute(f"DELETE {old}")
            sweeping.commit(store, self.file)

    def copy_to(self, file: Path) -> None:
        """A few at a time, so that writers get in between."""
        page, after = "SELECT rowid, * FROM looks WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while self.file.exists():
            with self._connected() as store:
                if not (rows := store.execute(page, (after, ROWS_A_COMMIT)).fetchall()):
                    return
            LookStore(file)._save([row[1:] for row in rows])
            after = rows[-1][0]

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with forks.postponed(), closing(sweeping.open_file(self.file, WAIT_SECONDS)) as store:
                store.executescript(_SCHEMA)
                yield store
        except (sqlite3.Error, OSError) as error:
            raise CollectionError(
                f"Cannot use {self.file} ({error}). Check that its folder can be written and has "
                "room. If the file is damaged, delete it and refine again."
            ) from error


def most_bytes() -> float:
    stated = os.environ.get("MMSEARCH_REFINED_GB") or DEFAULT_GIGABYTES
    try:
        return 1e9 * float(stated)
    except ValueError:
        raise InputError(
            f"MMSEARCH_REFINED_GB must be a number, such as 10, not {stated!r}."
        ) from None


def _used_bytes(store: sqlite3.Connection) -> int:
    pages = sweeping.pragma(store, "page_count") - sweeping.pragma(store, "freelist_count")
    return pages * sweeping.pragma(store, "page_size")
