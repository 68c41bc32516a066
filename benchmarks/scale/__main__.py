"""A million photos: python -m benchmarks.scale DATA_FOLDER [--photos N] [--parts PART ...]

The first run builds collections and indexes, about 12 GB of them, in the cache folder's `scale`.
The baselines need `pip install lancedb`. derived_vectors.py says where the vectors come from.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.scale.baselines import hand_tuned_faiss, lancedb_index, tune
from benchmarks.scale.derived_collections import (
    collection_folder,
    commit_only,
    derived_collection,
    exact_answers,
    only_segment,
    recall,
    searcher_of,
    timed,
)
from benchmarks.scale.derived_vectors import derive, real_captions, real_vectors
from benchmarks.stopwatch import cpu_name
from mmsearch.index import first_pass
from mmsearch.index.nearest import Nearest
from mmsearch.index.projection import extend_queries
from mmsearch.index.searcher import FIRST_TIER
from mmsearch.models.model import scorer_of
from mmsearch.ranking.ranking import shortlist
from mmsearch.ranking.rerank import Plan, rerank_photos

SMALL = 10_000
UNLIKE_CAPTIONS = (
    "receipt|screenshot of a spreadsheet|sunset|birthday|ein hund im schnee|雪の中の猫|red|wedding|"
    "mountains|baby|blurry photo|black and white portrait|paris|christmas tree|food|selfie|car|🐶|"
    "a whiteboard with equations|fireworks at night|loneliness|plage au coucher du soleil|flowers|"
    "aerial view of a harbour|document|concert|grandma|snow|map|autumn leaves|logo|underwater"
)
SEARCH_AND_SHOW_MEMORY = """
import sys, mmsearch
photos = mmsearch.Collection(sys.argv[1])
for sentence in sys.argv[2:]:
    photos.search(sentence)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@dataclass
class Bench:
    data: Path
    photos: int
    queries: int

    @cached_property
    def scorer(self):
        return scorer_of(mmsearch.load_model())

    @cached_property
    def small(self) -> mmsearch.Collection:
        return derived_collection(self.data, SMALL)

    @cached_property
    def large(self) -> mmsearch.Collection:
        return derived_collection(self.data, self.photos)

    @cached_property
    def captions(self) -> list[str]:
        return real_captions(self.data, self.queries)

    @cached_property
    def vectors(self) -> np.ndarray:
        return self.scorer.reconstruct(self.captions, cache=True).vectors

    @cached_property
    def exact(self) -> list[Nearest]:
        return self.exact_answers(self.vectors)

    @cached_property
    def new_photos(self) -> np.ndarray:
        return np.concatenate(list(derive(real_vectors(self.data), 50_000, seed=1)))

    def exact_answers(self, queries: np.ndarray, *, biased: bool = True) -> list[Nearest]:
        extended = extend_queries(queries, biased=biased)
        return exact_answers(only_segment(searcher_of(self.large)).rows, extended, FIRST_TIER)


def row(what: str, measured: str, beside: str = "", target: str = "") -> None:
    print(f"| {what} | {measured} | {beside} | {target} |", flush=True)


def ids(rankings) -> list[np.ndarray]:
    return [each.ids for each in rankings]


def prepare(bench: Bench) -> None:
    for photos in (bench.small, bench.large):
        searcher_of(photos).count()


def warm_query(bench: Bench) -> None:
    bench.small.warm_up()
    bench.large.warm_up()
    small, large = [], []
    for start in range(0, 200, 40):  # in turns, on sentences that neither has seen
        captions = real_captions(bench.data, 200)[start : start + 40]
        small.append(timed(bench.small.search, captions[::2])[0])
        large.append(timed(bench.large.search, captions[1::2])[0])
    few, many = np.median(small), np.median(large)
    measured = f"{many:.1f} ms, {many / few:.2f}×"
    row("Warm query with rerank", measured, f"{few:.1f} ms on {SMALL:,}", "≤ 1.5×")


def exact_top_ten(bench: Bench) -> None:
    searcher = searcher_of(bench.large)

    def reranked(answers: list[Nearest]) -> list[np.ndarray]:
        shortlists = [shortlist(each.ids, each.scores) for each in answers]
        plan = Plan(bench.scorer)
        return ids(rerank_photos(plan, bench.captions, shortlists, searcher.vectors, list))

    found = searcher.search(bench.vectors, FIRST_TIER)
    what = f"Exact top 10 found, {len(found)} captions"
    row(f"{what}, reranked", f"{recall(reranked(found), reranked(bench.exact)):.2%}", "", "≥ 99%")
    row(f"{what}, shortlist", f"{recall(ids(found), ids(bench.exact)):.2%}", "", "≥ 99%")
    unlike = bench.scorer.reconstruct(UNLIKE_CAPTIONS.split("|"), cache=True).vectors
    for name, queries, biased in (
        ("single words, other languages and absent subjects", unlike, True),
        ("photos as queries", bench.new_photos[:100], False),
    ):
        found = searcher.search(queries, 10, biased=biased)
        share = recall(ids(found), ids(bench.exact_answers(queries, biased=biased)))
        row(f"The same, {len(queries)} {name}", f"{share:.2%}")


def baselines(bench: Bench) -> None:
    searcher = searcher_of(bench.large)
    rows, queries = only_segment(searcher).rows, bench.vectors[:200]
    exact = [rows.find(each.ids)[1] for each in bench.exact[:200]]
    ours, found = timed(lambda query: searcher.search(query[None], FIRST_TIER)[0].ids, queries)
    share = recall(found, ids(bench.exact[:200]))
    row("Shortlist alone", f"{ours:.2f} ms at {share:.2%}")
    extended = extend_queries(queries, biased=True)
    for make, target in (
        (hand_tuned_faiss, "≥ 0.87×"),
        (lancedb_index, "≥ 2×"),
    ):
        baseline = make(rows)
        levels = {"equal recall": share - 0.001, "99%": 0.99}
        results = tune(baseline, extended, exact, list(levels.values()))
        for level, result in zip(levels, results, strict=True):
            theirs = f"{result.milliseconds:.2f} ms at {result.recall:.2%}"
            row(
                f"Beside {baseline.name}, tuned to {level}",
                f"{result.milliseconds / ours:.2f}× as fast",
                f"{theirs} ({result.setting} rescored)",
                target if level == "equal recall" else "",
            )


def without_faiss(bench: Bench) -> None:
    """The first pass of macOS."""
    exact = ids(bench.exact[:200])
    with (
        patch.object(first_pass, "BACKEND", "torch"),
        derived_collection(bench.data, bench.photos) as photos,
    ):
        searcher = searcher_of(photos)
        took, found = timed(
            lambda query: searcher.search(query[None], 10)[0].ids, bench.vectors[:200]
        )
    row("Shortlist without FAISS", f"{took:.2f} ms at {recall(found, exact):.2%}")


def memory(bench: Bench) -> None:
    prepare(bench)
    command = [sys.executable, "-c", SEARCH_AND_SHOW_MEMORY, collection_folder(bench.photos)]
    kibibytes = int(subprocess.check_output([*command, *bench.captions[:100]]))
    row("Peak resident memory, 100 searches", f"{kibibytes * 1024 / 1e9:.2f} GB", "", "< 2 GB")


def additions(bench: Bench) -> None:
    prepare(bench)
    milliseconds = []
    for photos in (bench.small, bench.large):
        # The mean of 9 calls includes the small snapshots that some of them write.
        batches, start = np.split(bench.new_photos[:900], 9), time.perf_counter()
        added = [id for batch in batches for id in photos.add_vectors(batch).ids]
        milliseconds.append((time.perf_counter() - start) * 1000 / len(batches))
        photos.remove(ids=added)
    few, many = milliseconds
    measured = f"{many:.0f} ms, {many / few:.2f}×"
    row("`add_vectors` of 100", measured, f"{few:.0f} ms onto {SMALL:,}", "≤ 1.5×")


def commits(bench: Bench) -> None:
    vectors = bench.new_photos
    with (
        tempfile.TemporaryDirectory(dir=collection_folder(SMALL).parent) as folder,
        mmsearch.Collection(folder) as photos,
    ):
        commit_only(photos, vectors[:1])
        rate = 1000 * len(vectors) / timed(lambda each: commit_only(photos, each), [vectors])[0]
        row("Vectors committed to a new SQLite catalogue", f"{rate:,.0f} a second", "", "≥ 20,000")
        seconds = timed(lambda each: searcher_of(each).update(), [photos])[0] / 1000
        row(f"Building the index of those {len(vectors):,}", f"{seconds:.1f} s")


def sizes(bench: Bench) -> None:
    folder = collection_folder(bench.photos)
    snapshot = only_segment(searcher_of(bench.large)).rows.vectors._folder
    files = {"catalogue": [each for each in folder.iterdir() if each.is_file()]}
    files |= {each.name: [each] for each in sorted(snapshot.iterdir()) if each.suffix != ".json"}
    for name, paths in files.items():
        size = sum(each.stat().st_size for each in paths) / bench.photos
        row(f"Bytes a photo, {name}", f"{size:,.0f}")


PARTS = (
    prepare,
    warm_query,
    exact_top_ten,
    baselines,
    without_faiss,
    memory,
    additions,
    commits,
    sizes,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    bench = Bench(options.data, options.photos, options.queries)
    print(f"{options.photos:,} photos, model {bench.scorer.id}, on {cpu_name()}\n")
    print("| what | mmsearch | beside | target |\n|---|---|---|---|")
    for name in options.parts:
        parts[name](bench)


if __name__ == "__main__":
    main()
