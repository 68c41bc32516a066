"""Time per query at each effort, on an idle machine.

python -m benchmarks.speed.efforts DATA_FOLDER"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.retrieval import SETS
from benchmarks.stopwatch import seconds

QUERIES, WARM_UP = 40, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = SETS["coco-val"](parser.parse_args().data)
    chosen = np.random.default_rng(0).permutation(len(data.sentences))[: 3 * (WARM_UP + QUERIES)]
    with tempfile.TemporaryDirectory() as folder, mmsearch.Collection(folder) as photos:
        photos.add(data.images)
        print("| effort | seconds a query: median | mean | slowest |\n|---|---|---|---|")
        # Each effort has its own queries, so that none finds a sentence already encoded.
        for effort, numbers in zip(("fast", "standard", "deep"), np.split(chosen, 3), strict=True):
            searches = (partial(photos.search, data.sentences[n], effort=effort) for n in numbers)
            times = [seconds(search) for search in searches][WARM_UP:]
            cells = (f"{summary(times):.3f}" for summary in (np.median, np.mean, np.max))
            print(f"| `{effort}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
