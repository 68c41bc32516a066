"""Time per query at each effort, and of `refine`: python -m benchmarks.speed.efforts DATA_FOLDER

Run it on an idle machine. The collection is coco/val, and is kept in the cache folder. The
first run also quantises the networks and refines the photos, which counts in its memory.
"""

import argparse
import resource
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.retrieval import SETS
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.evaluation.retrieval import cached_plan
from mmsearch.ingest.refine import lookers_of
from mmsearch.models.model import scorer_of
from mmsearch.ranking.look_store import FILE_NAME
from mmsearch.runtime.cache_folder import cache_folder

QUERIES, WARM_UP, REFINED = 100, 20, 16


def refined_collection(paths: list[Path], queries: list[str]) -> mmsearch.Collection:
    """Asking once refines every photo that these queries need, in a fraction of the time of all."""
    photos = mmsearch.Collection(folder := cache_folder() / "benchmarks" / "efforts")
    photos.add(paths)
    known = cached_plan(scorer_of(mmsearch.load_model()), "fast").store.file
    if known.exists() and not (folder / FILE_NAME).exists():  # from the ranking benchmarks
        shutil.copy(known, folder / FILE_NAME)
    photos.search_many(queries, effort="deep")
    return photos


def print_refine(paths: list[Path]) -> None:
    towers = 0.0
    for looker in lookers_of(scorer_of(mmsearch.load_model())):
        pixels = np.stack([looker.prepare(path) for path in paths])
        looker.look(pixels[:2])
        towers += seconds(partial(looker.look, pixels))
    with tempfile.TemporaryDirectory() as folder, mmsearch.Collection(folder) as photos:
        photos.add(paths)
        took, size = seconds(photos.refine), Path(folder, FILE_NAME).stat().st_size
    print(f"\n`refine`: {took / len(paths):.2f} s and {size / len(paths) / 1000:.0f} kB a photo")
    print(f"That is {took / towers:.2f} times its two image towers alone")


def print_peak_memory(when: str) -> None:
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"Peak memory {when}: {gigabytes:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = SETS["coco-val"](parser.parse_args().data)
    chosen = np.random.default_rng(0).permutation(len(data.sentences))[: WARM_UP + QUERIES]
    queries = [data.sentences[number] for number in chosen]
    photos = refined_collection(data.images, queries)
    print(
        f"{cpu_name()}\n\n| effort | seconds a query: median | mean | slowest |\n|---|---|---|---|"
    )
    for effort in ("fast", "standard", "deep"):
        searches = (partial(photos.search, query, effort=effort) for query in queries)
        times = [seconds(search) for search in searches][WARM_UP:]
        cells = (f"{summary(times):.3f}" for summary in (np.median, np.mean, np.max))
        print(f"| `{effort}` | {' | '.join(cells)} |", flush=True)
    print_peak_memory("so far")
    print_refine(data.images[:REFINED])
    print_peak_memory("with `refine`")


if __name__ == "__main__":
    main()
