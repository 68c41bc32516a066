"""Check mmsearch on a GPU, and write gpu-report.md: python -m benchmarks.gpu_check

It uses no network, and checks whatever this machine has. The report lists what it could not.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"  # the hub's client reads it when it is imported

import torch

import mmsearch
from benchmarks.gpu_check import checks
from benchmarks.gpu_check.stand_ins import use_random_encoder, write_photos
from benchmarks.stopwatch import cpu_name
from mmsearch.encoders.siglip import SHA256, model_file
from mmsearch.errors import ModelError
from mmsearch.papers.recipes import RECIPES
from mmsearch.runtime.devices import choose_device, choose_precision

CHECKS: dict[str, Callable[[checks.Bench], str]] = {
    "Encoder": checks.encoder,
    "Adding": checks.adding,
    "Search and rerank": checks.search_and_rerank,
    "Captions": checks.captions,
    **{f"Training {name}": partial(checks.training, name) for name in ("default", *RECIPES)},
    "Deep effort": checks.deep,
    "Fork": checks.fork,
    "Service": checks.service,
    "Large index": checks.large_index,
    "GPU tests": checks.tests,
}


def prepare(folder: Path, device: str, photos: int, vectors: int, layers: int) -> checks.Bench:
    os.environ["MMSEARCH_CACHE"] = str(folder / "cache")
    gaps = ["The papers' CNN encoders, and the weights' quality: see the other benchmarks."]
    try:
        real = all(map(model_file, SHA256))
    except ModelError:
        gaps.append("The real encoder: it is not cached, so seeded random weights stood in.")
        real = False
        use_random_encoder(folder, layers)
    models = (mmsearch.load_model(device=each) for each in (device, "cpu"))
    paths = write_photos(folder / "photos", photos)
    return checks.Bench(device, folder, paths, vectors, *models, real, gaps)


def run_checks(bench: checks.Bench, say: Callable[[str], None]) -> bool:
    """Whether none failed."""
    failures = []
    say("\n| check | outcome | measured |\n|---|---|---|")
    for name, check in CHECKS.items():
        try:
            say(f"| {name} | passed | {check(bench)} |")
        except checks.NotChecked as reason:
            bench.gaps.append(f"{name}: {reason}.")
        except Exception:
            say(f"| {name} | FAILED | see below |")
            failures.append(f"\n## {name} failed\n\n```\n{traceback.format_exc()}```")
    say("\n## Not checked\n\n" + "\n".join(f"- {gap}" for gap in bench.gaps))
    for failure in failures:
        say(failure)
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the check")
    parser.add_argument("--photos", type=int, default=20_000, help="at least 8")
    parser.add_argument("--vectors", type=int, default=1_000_000, help="more than 20,000")
    parser.add_argument("--layers", type=int, default=12, help="of an encoder with random weights")
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except mmsearch.MMSearchError as error:
        sys.exit(f"There is nothing to check: {error}")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    with options.out.open("w", encoding="utf-8") as report, tempfile.TemporaryDirectory() as folder:

        def say(text: str) -> None:  # line by line, since a GPU's failure can abort the process
            print(text, flush=True)
            print(text, file=report, flush=True)

        say(f"# GPU check\n\nOn {name} in {choose_precision(device)}, beside {cpu_name()}.")
        say(f"torch {torch.__version__}.")
        sizes = options.photos, options.vectors, options.layers
        bench = prepare(Path(folder), options.device, *sizes)
        if device.type == "cpu":
            bench.gaps.append("Any GPU: this was a rehearsal on the CPU.")
        passed = run_checks(bench, say)
    sys.exit(0 if passed else "A check failed.")


if __name__ == "__main__":
    main()
