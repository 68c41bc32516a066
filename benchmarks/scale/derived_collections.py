"""Collections of derived vectors, kept in the cache folder, and exact answers on them."""

import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import mmsearch
from benchmarks.scale.derived_vectors import derive, real_vectors
from mmsearch.index.nearest import Nearest, best, merge
from mmsearch.index.rows import Rows
from mmsearch.index.searcher import Searcher
from mmsearch.index.segment import Segment
from mmsearch.runtime.cache_folder import cache_folder


def collection_folder(count: int) -> Path:
    return cache_folder() / "scale" / f"{count}-photos"


def derived_collection(data: Path, count: int) -> mmsearch.Collection:
    """It resumes if interrupted. Its first search builds the index, unless that is there too."""
    photos = mmsearch.Collection(collection_folder(count))
    if (have := len(photos)) > count:  # a killed benchmark left its additions behind
        photos.close()
        shutil.rmtree(collection_folder(count))
        return derived_collection(data, count)
    if have < count:
        start = 0
        for batch in derive(real_vectors(data), count):
            commit_only(photos, batch[max(0, have - start) :])
            start += len(batch)
    return photos


def commit_only(photos: mmsearch.Collection, vectors: np.ndarray) -> None:
    """Add as the middle of one long `add` does, which leaves the index to its end."""
    with patch.object(Searcher, "update"):
        photos.add_vectors(vectors)


def searcher_of(photos: mmsearch.Collection) -> Searcher:
    return photos._indexes.searcher()


def only_segment(searcher: Searcher) -> Segment:
    """The index and the full-precision vectors of a collection that lies in one snapshot."""
    segment = searcher.segments()[0]
    assert searcher.count() == len(segment.rows)
    return segment


def exact_answers(rows: Rows, extended_queries: np.ndarray, k: int) -> list[Nearest]:
    found: list[list[Nearest]] = [[] for _ in extended_queries]
    for batch in rows.batches():
        scores = torch.from_numpy(extended_queries) @ torch.from_numpy(rows.extended(batch)).T
        for parts, each in zip(found, scores.numpy(), strict=True):
            parts.append(best(rows.ids[batch], each, k))
    return [merge(parts, k) for parts in found]


def recall(found: Iterable[Any], exact: Iterable[Any], k: int = 10) -> float:
    """Both are rankings of ids, one for each query."""
    return float(np.mean([np.isin(b[:k], a[:k]) for a, b in zip(found, exact, strict=True)]))


def timed(call: Callable[[Any], Any], items: Iterable[Any]) -> tuple[float, list[Any]]:
    """The median milliseconds of a call, and the results."""
    times, results = [], []
    for item in items:
        start = time.perf_counter()
        results.append(call(item))
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times)), results
