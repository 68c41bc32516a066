"""faiss-gpu's CPU path against faiss-cpu, which cannot be installed beside it:

pip install --no-deps --target FOLDER faiss-cpu
python -m benchmarks.scale.faiss_wheels DATA_FOLDER FOLDER
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import faiss
import numpy as np
import torch

from benchmarks.scale.derived_collections import timed
from benchmarks.scale.derived_vectors import derive, real_captions, real_vectors
from benchmarks.stopwatch import cpu_name
from mmsearch.encoders.loading import load_encoder
from mmsearch.index.faiss_pass import FaissPass
from mmsearch.index.quantised import build_quantised
from mmsearch.index.rows import Rows
from mmsearch.index.segment import Segment
from mmsearch.index.view import View

CPU = torch.device("cpu")


def measure(data: Path, count: int) -> dict[str, float]:
    vectors = np.concatenate(list(derive(real_vectors(data), count)))
    queries = load_encoder("siglip2", CPU).cached_sentences(real_captions(data, 500))
    rows = Rows(np.arange(count), vectors, np.zeros(count, np.float32))
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    building, [built] = timed(lambda each: build_quantised(each, None, CPU), [rows])
    view = View([Segment(rows, rows.ids[:0], FaissPass(*built, rows, CPU))])

    def search(some: np.ndarray) -> None:
        view.search(some, 10, biased=True, allowed=None)

    return {
        "FAISS's own matrix product: 500 exact queries": timed(
            lambda some: flat.search(some, 10), [queries] * 3
        )[0],
        "mmsearch: building the index": building,
        "mmsearch: one query": timed(search, queries[:, None])[0],
        "mmsearch: 500 queries at once": timed(search, [queries] * 3)[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("faiss_cpu", nargs="?", help="without it, time the installed FAISS only")
    parser.add_argument("--vectors", type=int, default=50_000)
    options = parser.parse_args()
    times = measure(options.data, options.vectors)
    if options.faiss_cpu is None:
        print(json.dumps([faiss.__version__, times]))
        return
    command = [sys.executable, "-m", __spec__.name, options.data, f"--vectors={options.vectors}"]
    environment = os.environ | {"PYTHONPATH": options.faiss_cpu}
    version, others = json.loads(subprocess.check_output(command, env=environment))
    print(f"{options.vectors:,} vectors on {cpu_name()}\n")
    print(
        f"| ms | faiss-gpu {faiss.__version__} | faiss-cpu {version} | ratio |\n|---|---|---|---|"
    )
    for what, own in times.items():
        print(f"| {what} | {own:,.1f} | {others[what]:,.1f} | {own / others[what]:.2f} |")


if __name__ == "__main__":
    main()
