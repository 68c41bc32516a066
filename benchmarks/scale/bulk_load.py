"""Loading vectors until a search answers: python -m benchmarks.scale.bulk_load DATA_FOLDER

LanceDB, which needs `pip install lancedb`, gets them as one stream, and indexes them once.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.scale.baselines import lancedb_baseline, tune
from benchmarks.scale.derived_collections import exact_answers, recall, searcher_of
from benchmarks.scale.derived_vectors import BATCH, derive, real_captions, real_vectors
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.index.nearest import extend_queries
from mmsearch.index.rows import Rows
from mmsearch.models.model import scorer_of


def load(batches: Sequence[np.ndarray], queries: np.ndarray) -> tuple[float, float, list]:
    """The seconds of adding and of the first search, and the rows that each query finds."""
    with tempfile.TemporaryDirectory() as folder, mmsearch.Collection(folder) as photos:
        adding = seconds(lambda: [photos.add_vectors(batch) for batch in batches])
        searching = seconds(lambda: photos.search("a dog"))
        searcher = searcher_of(photos)
        numbers = np.sort(np.concatenate([segment.rows.ids for segment in searcher.segments()]))
        found = [np.searchsorted(numbers, each.ids) for each in searcher.search(queries, 10)]
    return adding, searching, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=1_000_000)
    options = parser.parse_args()
    scorer = scorer_of(model := mmsearch.load_model())
    model.reconstruct("loads the text tower")
    vectors = np.concatenate(list(derive(real_vectors(options.data), options.photos)))
    ids, no_regions = np.arange(len(vectors)), np.zeros(len(vectors), bool)
    rows = Rows(ids, vectors, scorer.photo_bias(vectors), no_regions, vectors[:0])
    queries = scorer.reconstruct(real_captions(options.data, 200), cache=True).vectors
    extended = extend_queries(queries, biased=True)
    exact = [each.ids for each in exact_answers(rows, extended, 10)]

    print(f"{len(vectors):,} vectors on {cpu_name()}\n")
    print("| how | loading | first search | exact top 10 found |\n|---|---|---|---|")
    batches = np.split(vectors, range(BATCH, len(vectors), BATCH))
    for name, parts in {"One call": [vectors], f"Batches of {BATCH:,}": batches}.items():
        adding, searching, found = load(parts, queries)
        share = recall(found, exact)
        print(f"| {name} | {adding:.0f} s | {searching:.1f} s | {share:.1%} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        lance = []
        took = seconds(lambda: lance.append(lancedb_baseline(rows, Path(folder, "lance"))))
        [result] = tune(lance[0], extended, exact, [share - 0.001])
    cells = f"{took:.0f} s | {result.milliseconds / 1000:.2f} s | {result.recall:.1%}"
    print(f"| {lance[0].name}, with its index | {cells} |")


if __name__ == "__main__":
    main()
