"""The GPU tests and benchmarks, reported in gpu-report.md: make gpu-check

It needs no data set, and no network once the encoder is cached. Its photos are random crops of
scikit-image's, and the million vectors are derived from theirs.
"""

import argparse
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import faiss
import numpy as np
import skimage
import torch
from PIL import Image

import mmsearch
from benchmarks.scale.derived_collections import (
    commit_only,
    exact_answers,
    recall,
    rows_of,
    searcher_of,
    timed,
)
from benchmarks.scale.derived_vectors import derive
from benchmarks.stopwatch import cpu_name
from mmsearch.devices import choose_device
from mmsearch.index.projection import extend_queries

SAMPLES = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
SUBJECTS = ("a cat", "an astronaut", "a cup of coffee", "a rocket", "a red motorcycle", "a flag")
SETTINGS = ("", "at night", "on a table", "seen from very near", "in a garage", "against the sky")
SENTENCES = [" ".join(each) for each in product(SUBJECTS, SETTINGS)]


def write_crops(folder: Path, count: int) -> list[Path]:
    data = Path(skimage.__file__).parent / "data"
    originals = [Image.open(data / name).convert("RGB") for name in SAMPLES]

    def write(number: int) -> Path:
        random, image = np.random.default_rng(number), originals[number % len(originals)]
        near, far = random.uniform(0, 0.4, 2) * image.size, random.uniform(0.6, 1, 2) * image.size
        image.resize((320, 240), box=(*near, *far)).save(folder / f"{number}.jpg", quality=90)
        return folder / f"{number}.jpg"

    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(write, range(count)))


def measure(folder: Path, device: str, photos: int, vectors: int) -> Iterator[str]:
    paths = write_crops(folder / "photos", photos)
    model = mmsearch.load_model(device=device)
    real = model.encode_images(paths[:5000])  # which also warms the device up
    with mmsearch.Collection(folder / "small", model=model) as small:
        rate = 1000 * photos / timed(small.add, [folder / "photos"])[0]
    yield f"| Adding {photos:,} photos of 320×240 | {rate:,.0f} a second | 5,000 |"

    with mmsearch.Collection(folder / "large", model=model) as large:
        for batch in derive(real, vectors):
            commit_only(large, batch)
        searcher = searcher_of(large)
        seconds = timed(lambda each: each.update(), [searcher])[0] / 1000
        yield f"| Building the index of {vectors:,} | {seconds:.0f} s | |"
        large.warm_up()
        on_gpu = searcher._view().segments[0].first_pass.on_gpu is not None
        yield f"| That index is searched on the GPU | {'yes' if on_gpu else 'no'} | yes |"
        yield f"| A query with rerank | {timed(large.search, SENTENCES)[0]:.1f} ms | 10 ms |"
        queries = model.reconstruct(SENTENCES)
        milliseconds, found = timed(lambda query: searcher.search(query[None], 10)[0].ids, queries)
        yield f"| Its shortlist alone | {milliseconds:.1f} ms | |"
        exact = exact_answers(rows_of(searcher), extend_queries(queries, biased=True), 10)
        yield f"| Exact top 10 found | {recall(found, [each.ids for each in exact]):.1%} | 99% |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script")
    parser.add_argument("--photos", type=int, default=20_000, help="more than 256")
    parser.add_argument("--vectors", type=int, default=1_000_000, help="more than 20,000")
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except mmsearch.MMSearchError as error:
        sys.exit(f"There is nothing to check: {error}")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"

    with options.out.open("w", encoding="utf-8") as report:

        def say(text: str) -> None:  # line by line, since a GPU's failure can abort the process
            print(text, flush=True)
            print(text, file=report, flush=True)

        say(f"# GPU check\n\n{name}, {cpu_name()}, torch {torch.__version__}.")
        say(f"FAISS {faiss.__version__} sees {faiss.get_num_gpus()} GPUs.")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", "tests/index"]
        tests = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        say(f"\n## Tests\n\n```\n{tests.stdout.strip()}\n```")
        say("\n## Speed\n\n| what | measured | target on an H100 |\n|---|---|---|")
        try:
            with tempfile.TemporaryDirectory() as folder:
                for line in measure(Path(folder), options.device, options.photos, options.vectors):
                    say(line)
        except Exception:
            say(f"\n```\n{traceback.format_exc()}```")
            sys.exit(1)
    if tests.returncode or "skipped" in tests.stdout:
        sys.exit("Not every GPU test ran and passed.")


if __name__ == "__main__":
    main()
