"""Keeps looks on disk, under a cap on their size. The file can be deleted at any time."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmsearch.errors import CollectionError, InputError
from mmsearch.runtime import forks

logger = logging.getLogger(__name__)

FILE_NAME = "refined.sqlite"
DEFAULT_GIGABYTES = 10
WAIT_SECONDS = 10
_SCHEMA = """
CREATE TABLE IF NOT EXISTS looks (key BLOB UNIQUE, has_file INTEGER, checksum INTEGER, look BLOB);
CREATE INDEX IF NOT EXISTS looks_has_file ON looks (has_file);
"""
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
        select = "SELECT key, checksum, CAST(look AS BLOB) FROM looks WHERE key = ?"
        try:
            with self._connected() as store:
                rows = [row for key in keys for row in store.execute(select, (key,))]
        except CollectionError as error:
            logger.info("%s", error)
            return {}
        return {key: look for key, checksum, look in rows if zlib.crc32(look or b"") == checksum}

    def write(self, looks: Mapping[bytes, bytes], *, has_file: bool = True) -> None:
        """Past the cap the oldest go, but never those that no file could give again."""
        if not looks:
            return
        rows, cap = [(k, has_file, zlib.crc32(v), v) for k, v in looks.items()], most_bytes()
        with self._connected() as store, store:
            store.executescript(_SCHEMA)
            store.executemany("INSERT OR REPLACE INTO looks VALUES (?, ?, ?, ?)", rows)
            while _used_bytes(store) > cap and store.execute(_DROP_OLDEST).rowcount:
                pass

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with forks.postponed(), closing(sqlite3.connect(self.file, WAIT_SECONDS)) as store:
                yield store
        except sqlite3.Error as error:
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
    size, pages, free = (
        store.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_size", "page_count", "freelist_count")
    )
    return size * (pages - free)
