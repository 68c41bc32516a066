"""Each speed beside its baseline: python -m benchmarks.speed DATA_FOLDER [--parts PART ...]

Run it on an idle machine. scale/derived_vectors.py says where the larger collections come from.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import mmsearch
from benchmarks.scale.derived_collections import collection_folder, derived_collection, timed
from benchmarks.scale.derived_vectors import derive, real_captions, real_vectors
from benchmarks.speed.baselines import RclipPipeline, UsualRecipe
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.encoders.towers import LAYERS, WIDTH, Weights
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
        baseline.add(paths[:8])
        row(what, ours, name, len(paths) / seconds(lambda b=baseline: b.add(paths)), "photos/s")


def encoder(data: Path, model: mmsearch.Model) -> None:
    siglip, tokens = scorer_of(model).encoder, 196
    pixels = np.stack([siglip.prepare(p) for p in sorted((data / "coco/val").iterdir())[:32]])
    milliseconds, _ = timed(siglip.encode_pixels, [pixels] * 4)
    arithmetic = 2 * LAYERS * tokens * WIDTH * (12 * WIDTH + 2 * tokens) * len(pixels)
    tensors = {"t.up.weight": torch.randn(4 * WIDTH, WIDTH), "t.up.bias": torch.zeros(4 * WIDTH)}
    product = Weights(tensors, "t", siglip.device, siglip.dtype).linear("up")
    rows = torch.randn(8 * tokens, WIDTH).to(siglip.device, siglip.dtype)
    best = min(seconds(lambda: product(rows)[0, 0].item()) for _ in range(50))
    peak = 8 * WIDTH * rows.numel() / best / 1e9
    what = f"The encoder alone, {siglip.dtype}, {1000 * len(pixels) / milliseconds:.1f} photos/s"
    row(what, arithmetic / milliseconds / 1e6, "matrix product's peak", peak, "GFLOP/s")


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
    search = ["-m", "mmsearch", "search", "a dog", "--collection", str(collection_folder(100_000))]
    ours, theirs = (timed(python, [command] * 5)[0] for command in (search, ["-c", "import torch"]))
    row("`mmsearch search`, cold, 100,000 photos", ours, "`import torch`", theirs, "ms")


def memory(data: Path, model: mmsearch.Model) -> None:
    for name, folder in {"12 MP": large_photos(data), "small": data / "coco/val"}.items():
        peak = int(python(["-c", ADD_AND_SHOW_MEMORY, str(folder)])) * 1024 / 1e9
        count = len(list(folder.iterdir()))
        print(f"| Peak memory while adding {count} {name} photos | {peak:.2f} GB | | | |")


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
