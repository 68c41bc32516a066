"""The time that `add` spends on its own thread, which is what limits a fast GPU.

python -m benchmarks.speed.adding [--photos N]

The encoder costs nothing, and takes a GPU's batches of SigLIP2's size. The photos are small JPEGs
with a camera's EXIF, which other threads read. Times are each thread's CPU time.
The commits have a thread of their own.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import mmsearch
from benchmarks.cheap_model import HashScorer, PixelEncoder, picture, unit
from benchmarks.stopwatch import cpu_name
from mmsearch.collection.indexes import Indexes
from mmsearch.ingest import refresh
from mmsearch.models.model import Model

REGION_BYTES = 4356


class FreeEncoder(PixelEncoder):
    dimension, side, batch_size = 768, 224, 256

    def __init__(self, count: int, has_regions: bool) -> None:
        super().__init__("free")
        self.vectors = unit(np.random.default_rng(0).normal(size=(count + 1, self.dimension)))
        self.rows = np.ones((self.batch_size, REGION_BYTES), np.uint8) if has_regions else None

    def encode_pixels(self, pixels):
        self.encoded += len(pixels)
        return self.vectors[self.encoded - len(pixels) : self.encoded]

    def encode_with_regions(self, pixels):
        return self.encode_pixels(pixels), None if self.rows is None else self.rows[: len(pixels)]


def write_library(folder: Path, count: int) -> None:
    exif = Image.Exif()
    exif[0x0110] = "Pixel 8"
    for number in range(count):
        day = f"2024:{number // 2800 % 12 + 1:02}:{number // 100 % 28 + 1:02}"
        exif.get_ifd(0x8769)[0x9003] = f"{day} 12:00:{number % 60:02}"
        (album := folder / f"Trip {number // 200}").mkdir(parents=True, exist_ok=True)
        picture(number).save(album / f"IMG_{number:06}.jpg", exif=exif)


def measure(scratch: Path, library: Path, count: int, has_regions: bool) -> list[float]:
    """Seconds: of the main thread before and in the index's update, and of the commits."""
    scorer, spent = HashScorer("free", 1), Counter()
    scorer.encoder = FreeEncoder(count, has_regions)

    def timed(owner, name):
        function = getattr(owner, name)

        def call(*arguments):
            start, result = time.thread_time(), function(*arguments)
            spent[name] += time.thread_time() - start
            return result

        return patch.object(owner, name, call)

    photos = mmsearch.Collection(tempfile.mkdtemp(dir=scratch), model=Model(scorer))
    with photos, timed(refresh, "apply"), timed(Indexes, "update"):
        start = time.thread_time()
        assert photos.add(library).added == count
        return [time.thread_time() - start - spent["update"], spent["update"], spent["apply"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=20_000)
    count = parser.parse_args().photos
    print(f"{cpu_name()}, ms a photo of {count:,}\n")
    print("| | main thread | then, to write the index | commits |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        few, many = Path(name, "few"), Path(name, "many")
        write_library(few, 600), write_library(many, count)
        measure(Path(name), few, 600, has_regions=True)  # so that imports are not counted
        for case, has_regions in {"without regions": False, "with regions": True}.items():
            times = measure(Path(name), many, count, has_regions)
            print(f"| {case} |", *(f"{1000 * each / count:.3f} |" for each in times))


if __name__ == "__main__":
    main()
