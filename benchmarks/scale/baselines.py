"""LanceDB and hand-tuned FAISS on the vectors of a collection.

Both get what mmsearch's index gets, centred vectors with the bias as one more dimension, and
their settings are tuned on the very queries that are timed, which mmsearch's are not.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from benchmarks.scale.derived_collections import recall, timed
from mmsearch.index.gpu import padded
from mmsearch.index.rows import Rows
from mmsearch.runtime.cache_folder import cache_folder

WIDTH = 776
FACTORY = f"IVF1024,PQ{WIDTH // 2}x4fsr"
PARTITIONS = 256


@dataclass(frozen=True)
class Baseline:
    name: str
    search: Callable[[np.ndarray, int, int], np.ndarray]  # query, lists, rescored -> 10 rows
    lists: Sequence[int]
    rescored: Sequence[int]


@dataclass(frozen=True)
class Result:
    milliseconds: float
    recall: float
    setting: str


def tune(
    baseline: Baseline, queries: np.ndarray, exact: list[np.ndarray], wanted: Sequence[float]
) -> list[Result]:
    """The fastest setting for each wanted recall, or the best one if none reaches it."""
    queries = padded(queries, WIDTH)
    results: list[Result] = []

    def run(lists: int, rescored: int) -> float:
        milliseconds, found = timed(lambda query: baseline.search(query, lists, rescored), queries)
        results.append(Result(milliseconds, recall(found, exact), f"{lists} lists, {rescored}"))
        return results[-1].recall

    # More of either only costs time, so it is enough to walk the edge of what reaches the recall.
    known: dict[tuple[int, int], float] = {}
    for level in wanted:
        row, column = 0, len(baseline.rescored) - 1
        while row < len(baseline.lists) and column >= 0:
            setting = baseline.lists[row], baseline.rescored[column]
            if setting not in known:
                known[setting] = run(*setting)
            row, column = (row, column - 1) if known[setting] >= level else (row + 1, column)
    reached = max(each.recall for each in results)
    return [
        min(
            (each for each in results if each.recall >= min(level, reached)),
            key=lambda each: each.milliseconds,
        )
        for level in wanted
    ]


def hand_tuned_faiss(rows: Rows) -> Baseline:
    """FastScan with exact rescoring, from all vectors in memory."""
    path = _folder(rows) / "index.faiss"
    if not path.exists():
        index = faiss.index_factory(WIDTH, FACTORY, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = 10
        index.train(padded(rows.sample(50_000) - _mean(rows), WIDTH))
        for batch in _batches(rows):
            index.add(batch)
        faiss.write_index(index, str(path.with_suffix(".partial")))
        path.with_suffix(".partial").rename(path)
    index, flat = faiss.read_index(str(path)), faiss.IndexFlatIP(WIDTH)
    for batch in _batches(rows):
        flat.add(batch)
    refined = faiss.IndexRefine(index, flat)

    def search(query: np.ndarray, lists: int, rescored: int) -> np.ndarray:
        index.nprobe, refined.k_factor = lists, rescored / 10
        return refined.search(query[None], 10)[1][0]

    lists = (32, 48, 64, 96, 128, 192, 256, 384, 512)
    return Baseline(f"FAISS `{FACTORY},RFlat`", search, lists, (50, 100, 200, 400))


def lancedb_index(rows: Rows) -> Baseline:
    return lancedb_baseline(rows, _folder(rows) / "lance")


def lancedb_baseline(rows: Rows, path: Path) -> Baseline:
    """Loads and indexes the rows, unless `path` has them."""
    import lancedb
    import pyarrow as pa
    from lancedb.index import IvfRq

    def tables() -> Iterator[pa.RecordBatch]:
        for batch, vectors in zip(rows.batches(), _batches(rows), strict=True):
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH)
            yield pa.record_batch([np.arange(batch.start, batch.stop), column], schema)

    schema = pa.schema({"row": pa.int64(), "vector": pa.list_(pa.float32(), WIDTH)})
    if not path.exists():
        partial = path.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        table = lancedb.connect(partial).create_table("photos", tables(), schema=schema)
        config = IvfRq("dot", num_partitions=PARTITIONS, max_iterations=20, sample_rate=128)
        table.create_index("vector", config=config)
        partial.rename(path)
    table = lancedb.connect(path).open_table("photos")

    def search(query: np.ndarray, lists: int, rescored: int) -> np.ndarray:
        asked = table.search(query).distance_type("dot").nprobes(lists).limit(10)
        found = asked.refine_factor(rescored // 10).select(["row", "_distance"]).to_arrow()
        return found["row"].to_numpy()

    lists, rescored = (16, 32, 64, 128, 256), (100, 200, 400, 800)
    return Baseline(f"LanceDB {lancedb.__version__} `IVF_RQ`", search, lists, rescored)


def _mean(rows: Rows) -> np.ndarray:
    return rows.sample(4096).mean(axis=0)


def _batches(rows: Rows) -> Iterator[np.ndarray]:
    mean = _mean(rows)
    return (padded(rows.extended(batch) - mean, WIDTH) for batch in rows.batches())


def _folder(rows: Rows) -> Path:
    """By the biases, so that a model with the same ones uses the same indexes."""
    name = hashlib.sha256(rows.biases[:16].round(3).tobytes()).hexdigest()[:8]
    folder = cache_folder() / "scale" / f"{len(rows)}-baselines-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
