"""Collections of derived photos, kept in the cache folder, and exact answers on them."""

import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.scale.derived_vectors import derive_with_regions, real_photos
from mmsearch.catalog.photos import by_id
from mmsearch.index.nearest import Nearest, Queries, best, joined
from mmsearch.index.regions import RegionQueries
from mmsearch.index.rows import Rows
from mmsearch.index.searcher import Searcher
from mmsearch.index.segment import Segment
from mmsearch.runtime.cache_folder import cache_folder


def collection_folder(count: int) -> Path:
    return cache_folder() / "scale" / f"{count}-photos"


def derived_collection(data: Path, count: int) -> mmsearch.Collection:
    """Its first search builds the index, unless that is there too."""
    finished = collection_folder(count) / "finished"
    if not finished.exists():
        shutil.rmtree(collection_folder(count), ignore_errors=True)
    photos = mmsearch.Collection(collection_folder(count))
    if not finished.exists():
        for vectors, regions in derive_with_regions(*real_photos(data), count):
            commit_only(photos, vectors, regions)
        finished.touch()
    return photos


def commit_only(
    photos: mmsearch.Collection, vectors: np.ndarray, regions: np.ndarray | None = None
) -> list[str]:
    """Add as the middle of one long `add` does, which leaves the index to its end."""
    with patch.object(Searcher, "update"):
        ids = photos.add_vectors(vectors).ids
    if regions is not None:
        added = by_id(photos._catalog.database, ids)
        with photos._catalog.write() as writer:
            pairs = zip(ids, regions, strict=True)
            writer.save_regions({(added[id].content, 0): row.tobytes() for id, row in pairs})
    return ids


def searcher_of(photos: mmsearch.Collection) -> Searcher:
    return photos._indexes.searcher()


def only_segment(searcher: Searcher) -> Segment:
    """The first snapshot, which has all of a collection that was indexed at once."""
    return searcher.segments()[0]


def exact_answers(
    rows: Rows, extended_queries: np.ndarray, k: int, regions: RegionQueries | None = None
) -> list[Nearest]:
    found = [joined([])] * len(extended_queries)
    segment, queries = Segment(rows, rows.ids[:0]), Queries(extended_queries, regions)
    for batch in rows.batches():
        scored = segment.score(queries, np.arange(batch.start, batch.stop))
        found = [best(joined([each, scored.of_query(n)]), k) for n, each in enumerate(found)]
    return found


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
