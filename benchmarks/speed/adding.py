"""The time that `add` spends on its own thread, which is what limits a fast GPU.

python -m benchmarks.speed.adding [--photos N] [--profile]

The encoder costs nothing, and takes a GPU's batches of SigLIP2's size. The photos are small JPEGs
with a camera's EXIF, which other threads read. The time is the thread's CPU time.
"""

import argparse
import cProfile
import pstats
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import mmsearch
from benchmarks.cheap_model import HashScorer, PixelEncoder, picture, unit
from benchmarks.stopwatch import cpu_name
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
        taken = (
            f"2024:{number // 2800 % 12 + 1:02}:{number // 100 % 28 + 1:02} 12:00:{number % 60:02}"
        )
        exif.get_ifd(0x8769)[0x9003] = taken
        (album := folder / f"Trip {number // 200}").mkdir(parents=True, exist_ok=True)
        picture(number).save(album / f"IMG_{number:06}.jpg", exif=exif)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=20_000)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    print(f"{cpu_name()}\n\n| {options.photos:,} photos | main thread, a photo |\n|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch, profile = Path(name), cProfile.Profile(time.thread_time)
        write_library(scratch / "few", 8), write_library(scratch / "photos", options.photos)
        for case in ("to warm up", "without regions", "with regions"):
            count = 8 if case == "to warm up" else options.photos
            scorer = HashScorer("free", 1)
            scorer.encoder = FreeEncoder(count, has_regions=case == "with regions")
            with mmsearch.Collection(scratch / case, model=Model(scorer)) as photos:
                if case == "to warm up":
                    photos.add(scratch / "few")
                    continue
                if options.profile and case == "with regions":
                    profile.enable()
                start = time.thread_time()
                assert photos.add(scratch / "photos").added == count
                print(f"| {case} | {1000 * (time.thread_time() - start) / count:.3f} ms |")
                profile.disable()
    if options.profile:
        pstats.Stats(profile).sort_stats("cumulative").print_stats(70)


if __name__ == "__main__":
    main()
