"""Each speed beside its baseline: python -m benchmarks.speed DATA_FOLDER [--parts PART ...]

Run it on an idle machine. scale/derived_vectors.py says where the larger collections come from.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import mmsearch
from benchmarks.scale.derived_collections import collection_folder, derived_collection, timed
from benchmarks.scale.derived_vectors import derive, real_captions, real_vectors
from benchmarks.speed.baselines import RclipPipeline, UsualRecipe, full_decode, reduced_decode
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.encoders.siglip import Siglip
from mmsearch.models.model import scorer_of

LARGE_PHOTOS = 64
ADD_AND_SHOW_MEMORY = """
import sys, tempfile, mmsearch
with tempfile.TemporaryDirectory() as folder:
    mmsearch.Collection(folder).add(sys.argv[1])
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""

usual_recipe = cache(UsualRecipe)


def row(what: str, ours: float, beside: str, theirs: float, unit: str) -> None:
    print(f"| {what} | {ours:.1f} {unit} | {beside} | {theirs:.1f} {unit} | {ours / theirs:.2f} |")


def large_photos(data: Path) -> Path:
    """12 MP mosaics of real photos, which have as much detail to decode as a camera's files."""
    folder = collection_folder(0).with_name("12-megapixels")
    if len(list(folder.glob("*.jpg"))) < LARGE_PHOTOS:
        folder.mkdir(parents=True, exist_ok=True)
        paths = sorted((data / "coco/val").iterdir())[:200]
        tiles = [np.asarray(Image.open(path).convert("RGB").resize((400, 300))) for path in paths]
        random = np.random.default_rng(0)
        for number in range(LARGE_PHOTOS):
            grid = random.integers(len(tiles), size=(10, 10))
            pixels = np.vstack([np.hstack([tiles[each] for each in line]) for line in grid])
            Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)
    return folder


def indexing(data: Path, model: mmsearch.Model) -> None:
    paths = sorted(large_photos(data).iterdir())
    what = f"Indexing 12 MP JPEGs of {np.mean([p.stat().st_size for p in paths]) / 1e6:.1f} MB"
    with tempfile.TemporaryDirectory() as folder:
        mmsearch.Collection(Path(folder, "warm-up"), model=model).add(paths[:8])
        photos = mmsearch.Collection(Path(folder, "timed"), model=model)
        ours = len(paths) / seconds(lambda: photos.add(paths[0].parent))
    for name, baseline in {
        "usual recipe": usual_recipe(),
        "rclip's pipeline": RclipPipeline(),
    }.items():
        baseline.add(paths[:8], full_decode)
        for label, decode in {"": full_decode, ", with our reduced decode": reduced_decode}.items():
            rate = len(paths) / seconds(partial(baseline.add, paths, decode))
            row(what, ours, name + label, rate, "photos/s")


def encoder(data: Path, model: mmsearch.Model) -> None:
    ours = scorer_of(model).encoder
    pixels = np.stack([ours.prepare(path) for path in sorted((data / "coco/val").iterdir())[:16]])
    rates = [
        1000 * len(pixels) / timed(each.encode_pixels, [pixels] * 3)[0]
        for each in (ours, Siglip(ours.device, "fp32"))
    ]
    row(f"The image tower alone, in {ours.precision}", rates[0], "in fp32", rates[1], "photos/s")


def queries(data: Path, model: mmsearch.Model) -> None:
    captions, usual = real_captions(data, 1000), usual_recipe()
    for count in (10_000, 100_000):
        photos = derived_collection(data, count)
        usual.index.reset()
        for batch in derive(real_vectors(data), count):
            usual.index.add(batch)
        calls = {
            "standard": photos.search,
            "fast": lambda sentence, photos=photos: photos.search(sentence, effort="fast"),
            "usual": lambda sentence: usual.search([sentence]),
        }
        # In turns, so that a drifting machine treats all alike.
        rounds = [
            {name: timed(call, captions[start : start + 20])[0] for name, call in calls.items()}
            for start in range(0, 100, 20)
        ]
        took = {name: statistics.median(each[name] for each in rounds) for name in calls}
        what = f"Warm query with rerank, {count:,} photos"
        row(what, took["standard"], "usual recipe, no rerank", took["usual"], "ms")
        row(what, took["standard"], '`effort="fast"`', took["fast"], "ms")
    ours, theirs = (seconds(lambda c=c: c(captions)) for c in (photos.search_many, usual.search))
    row("`search_many`, 1,000 queries, 100,000 photos", ours, "usual recipe, batched", theirs, "s")


def cold_start(data: Path, model: mmsearch.Model) -> None:
    derived_collection(data, 100_000).search("builds the index")
    compileall.compile_dir(Path(mmsearch.__file__).parent, quiet=1)  # as pip did for torch
    search = ["-m", "mmsearch", "search", "a dog", "--collection", str(collection_folder(100_000))]
    rounds = [
        [timed(python, [each])[0] for each in (search, ["-c", "import torch"])] for _ in range(7)
    ]
    ours, theirs = np.median(rounds, axis=0)
    row("`mmsearch search`, cold, 100,000 photos", ours, "`import torch`", theirs, "ms")


def memory(data: Path, model: mmsearch.Model) -> None:
    command = ["-c", ADD_AND_SHOW_MEMORY, str(large_photos(data))]
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, MMSEARCH_CACHE=empty):
        for run in ("the first run, which quantises", "later runs"):
            peak = int(python(command)) * 1024 / 1e9
            print(f"| Peak memory while adding 12 MP JPEGs, {run} | {peak:.2f} GB | | | |")


def python(arguments: list[str]) -> bytes:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def main() -> None:
    parts = {part.__name__: part for part in (indexing, encoder, queries, cold_start, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    model = mmsearch.load_model()
    print(f"{cpu_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| what | mmsearch | beside | its figure | ratio |\n|---|---|---|---|---|")
    for name in arguments.parts:
        parts[name](arguments.data, model)


if __name__ == "__main__":
    main()
