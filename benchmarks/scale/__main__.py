"""A million photos: python -m benchmarks.scale DATA_FOLDER [--photos N] [--parts PART ...]

The first run builds a collection and its index, about 20 GB, in the cache folder's `scale`.
`--beside CLONE` also times another release on the same vectors. The baselines need
`pip install lancedb`. derived_vectors.py says where the photos come from.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.scale.baselines import hand_tuned_faiss, lancedb_index, tune
from benchmarks.scale.derived_collections import (
    collection_folder,
    derived_collection,
    exact_answers,
    only_segment,
    recall,
    searcher_of,
    timed,
)
from benchmarks.scale.derived_vectors import derive, real_captions, real_things, real_vectors
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.index import first_pass
from mmsearch.index.nearest import extend_queries
from mmsearch.index.searcher import FIRST_TIER
from mmsearch.models.model import scorer_of

UNLIKE_COCO = (
    "receipt|screenshot of a spreadsheet|sunset|birthday|ein hund im schnee|雪の中の猫|red|wedding|"
    "mountains|baby|blurry photo|black and white portrait|paris|christmas tree|food|selfie|car|🐶|"
    "a whiteboard with equations|fireworks at night|loneliness|plage au coucher du soleil|flowers|"
    "aerial view of a harbour|document|concert|grandma|snow|map|autumn leaves|logo|underwater"
)


@dataclass
class Bench:
    data: Path
    count: int
    beside: Path | None

    @cached_property
    def scorer(self):
        return scorer_of(mmsearch.load_model())

    @cached_property
    def photos(self) -> mmsearch.Collection:
        return derived_collection(self.data, self.count)

    @cached_property
    def queries(self) -> dict[str, tuple[list[str], int]]:
        """Texts, and how many hits of each are checked."""
        return {
            "things": (real_things(self.data), 100),
            "captions": (real_captions(self.data, 200), 10),
            "other words, languages and absent subjects": (UNLIKE_COCO.split("|"), 10),
        }

    def new_vectors(self, count: int) -> np.ndarray:
        return np.concatenate(list(derive(real_vectors(self.data), count, seed=1)))


def row(what: str, measured: str, beside: str = "") -> None:
    print(f"| {what} | {measured} | {beside} |", flush=True)


def ids(rankings) -> list[np.ndarray]:
    return [each.ids for each in rankings]


def run_release(clone: Path, job: str, folder: Path, inputs) -> bytes:
    command = [sys.executable, "-P", Path(__file__).with_name("any_release.py"), job, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(clone)}, **pipes) as process:
        for each in inputs:
            pickle.dump(each, process.stdin)
        output = process.communicate()[0]
    assert process.returncode == 0
    return output


def prepare(bench: Bench) -> None:
    searcher = searcher_of(bench.photos)
    row("Opening the index, or building it if there is none", f"{seconds(searcher.count):.1f} s")


def warm_query(bench: Bench) -> None:
    """Whole searches, in a new process. The second of two runs counts, for the disk's cache."""
    searcher_of(bench.photos).count()
    folders = {Path(mmsearch.__file__).parents[1]: collection_folder(bench.count)}
    if bench.beside is not None:
        folder = folders[bench.beside] = collection_folder(bench.count).with_suffix(".beside")
        if not folder.exists():
            vectors = derive(real_vectors(bench.data), bench.count)
            run_release(bench.beside, "load", folder.with_suffix(".partial"), vectors)
            folder.with_suffix(".partial").rename(folder)
    things, captions = bench.queries["things"][0], bench.queries["captions"][0]
    asked = {
        "a thing": (things[::2], 10),
        "a thing, 100 hits": (things[1::2], 100),
        "a caption": (captions[:60], 10),
    }
    results = [
        [json.loads(run_release(clone, "time", folder, [asked])) for _ in range(2)][-1]
        for clone, folder in folders.items()
    ]
    for name in asked:
        cells = ("{:.1f} ms ({:.1f} of CPU)".format(*times[name]) for times, _ in results)
        row(f"Warm search for {name}", *cells)
    row("Peak resident memory, model included", *(f"{peak / 1e9:.2f} GB" for _, peak in results))


def exact_hits(bench: Bench) -> None:
    searcher = searcher_of(bench.photos)

    def compare(name, vectors, k, regions=None, biased=True):
        def search(n):
            own = None if regions is None else regions.take([n])
            return searcher.search(vectors[n : n + 1], k, biased=biased, regions=own)[0].ids

        extended = extend_queries(vectors, biased=biased)
        exact = exact_answers(only_segment(searcher).rows, extended, k, regions)
        took, found = timed(search, range(len(vectors)))
        share = recall(found, ids(exact), k)
        row(f"Exact top {k} found, {len(vectors)} {name}", f"{share:.1%} in {took:.1f} ms")

    for name, (texts, k) in bench.queries.items():
        asked = bench.scorer.reconstruct(texts, cache=True)
        compare(name, asked.vectors, k, asked.regions)
    compare("photos as queries", bench.new_vectors(100), 10, biased=False)


def without_faiss(bench: Bench) -> None:
    """As on macOS. It builds snapshots of its own."""
    row("Without FAISS:", "")
    with patch.object(first_pass, "BACKEND", "torch"):
        exact_hits(Bench(bench.data, bench.count, None))


def baselines(bench: Bench) -> None:
    """By the visual score alone, since the others have no regions."""
    searcher = searcher_of(bench.photos)
    rows = only_segment(searcher).rows
    queries = bench.scorer.reconstruct(bench.queries["captions"][0], cache=True).vectors
    extended = extend_queries(queries, biased=True)
    exact = ids(exact_answers(rows, extended, 10))
    ours, found = timed(lambda query: searcher.search(query[None], FIRST_TIER)[0].ids, queries)
    share = recall(found, exact)
    for make in (hand_tuned_faiss, lancedb_index):
        baseline = make(rows)
        [best] = tune(baseline, extended, [rows.find(each)[1] for each in exact], [share - 0.001])
        theirs = f"{baseline.name}: {best.milliseconds:.1f} ms at {best.recall:.2%}"
        row("Shortlist by the visual score", f"{ours:.1f} ms at {share:.2%}", theirs)


def additions(bench: Bench) -> None:
    """The mean of 9 calls includes the small snapshots that some of them write."""
    photos, added = bench.photos, []
    batches = np.split(bench.new_vectors(900), 9)
    searcher_of(photos).count()
    took = seconds(lambda: [added.extend(photos.add_vectors(each).ids) for each in batches])
    photos.remove(ids=added)
    row("`add_vectors` of 100", f"{1000 * took / len(batches):.0f} ms")


def sizes(bench: Bench) -> None:
    folder = collection_folder(bench.count)
    snapshot = only_segment(searcher_of(bench.photos)).rows.regions._file.path.parent
    for name, within in (("catalogue", folder), ("index", snapshot)):
        size = sum(each.stat().st_size for each in within.iterdir() if each.is_file())
        row(f"On disk, a photo's {name}", f"{size / bench.count / 1000:.1f} kB")


PARTS = (prepare, warm_query, exact_hits, baselines, additions, sizes, without_faiss)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=1_000_000)
    parser.add_argument("--beside", type=lambda path: Path(path).absolute())
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    bench = Bench(options.data, options.photos, options.beside)
    print(f"{options.photos:,} photos, model {bench.scorer.id}, on {cpu_name()}\n")
    print("| what | mmsearch | beside |\n|---|---|---|")
    for name in options.parts:
        parts[name](bench)


if __name__ == "__main__":
    main()
