"""Vectors of data sets, kept on disk, so that training and benchmarks encode each item once."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmsearch.runtime.cache_folder import cache_folder
from mmsearch.runtime.progress import progress_bar

Item = TypeVar("Item", str, Path)
COMMIT_EVERY = 256


def cached_vectors(
    namespace: str,
    items: Sequence[Item],
    encode: Callable[[list[Item]], np.ndarray],
    dtype: type = np.float32,
) -> np.ndarray:
    """[items, features]. A Path is known by its content, a str by its text."""
    if not items:
        return encode([])
    keys = [_key(namespace, item) for item in items]
    with closing(sqlite3.connect(cache_folder() / "features.sqlite", timeout=600)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        select = "SELECT vector FROM vectors WHERE key = ?"
        found = {key: row[0] for key in keys for row in store.execute(select, (key,)).fetchall()}
        absent = list(
            {k: item for k, item in zip(keys, items, strict=True) if k not in found}.items()
        )
        with progress_bar("Extracting features", total=len(absent), unit="item") as bar:
            for start in range(0, len(absent), COMMIT_EVERY):
                batch = dict(absent[start : start + COMMIT_EVERY])
                vectors: np.ndarray = encode(list(batch.values())).astype(dtype)
                rows = {key: vector.tobytes() for key, vector in zip(batch, vectors, strict=True)}
                with store:
                    store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows.items())
                found.update(rows)
                bar.update(len(batch))
    return np.stack([np.frombuffer(found[key], dtype) for key in keys])


def _key(namespace: str, item: str | Path) -> bytes:
    content = b"file:" + item.read_bytes() if isinstance(item, Path) else b"text:" + item.encode()
    return hashlib.sha256(namespace.encode() + b"\0" + content).digest()
