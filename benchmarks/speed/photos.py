"""What each shortcut in decoding saves, how far it moves a vector, and what it costs in ranking.

python -m benchmarks.speed.photos DATA   # the folder that holds camera/ and coco/
"""

import argparse
import io
import os
import time
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageOps

import mmsearch
from benchmarks.stopwatch import cpu_name
from mmsearch.encoders.siglip import Siglip
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.finding.walk import walk

EVERY_PIXEL = 100_000  # as min_side, turns the shortcuts off


def large_photos(folder: Path, count: int) -> list[Image.Image]:
    """The folder's larger photos, one of each size, stretched to a phone's 4:3 frame."""
    photos = {}
    for found in walk(folder).files:
        image = load_image(folder / os.fsdecode(found.path), min_side=EVERY_PIXEL)
        if image.width * image.height >= 700_000 and len(photos) < count:
            photos.setdefault(image.size, image)
    return [image.resize((2016, 1512)) for image in photos.values()]


def as_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def as_heic(image: Image.Image) -> bytes:
    file = io.BytesIO()
    heic = pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    heic.save(file, quality=55, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def as_preview(image: Image.Image) -> bytes:
    """A file of its own, since libheif shrinks the previews that it embeds without a filter."""
    return as_heic(ImageOps.contain(image, (320, 320)))


def print_shortcuts(encoder: Siglip, photos: list[Image.Image]) -> None:
    print(f"{len(photos)} photos of 3 MP on {cpu_name()}\n")
    print("| shortcut | full decode, ms | with it, ms | mean cosine | least cosine |")
    print("|---|---|---|---|---|")
    shortcuts = {
        "JPEG at reduced size": (as_jpeg, as_jpeg),
        "HEIC preview of 320 x 240": (as_heic, as_preview),
    }
    for name, savers in shortcuts.items():
        milliseconds, vectors = [], []
        for save, side in zip(savers, (EVERY_PIXEL, encoder.decode_side), strict=True):
            files = [save(photo) for photo in photos]
            start = time.perf_counter()
            images = [load_image(file, min_side=side) for file in files]
            milliseconds.append(1000 * (time.perf_counter() - start) / len(files))
            square = (encoder.side, encoder.side)
            pixels = np.stack([image.resize(square, Image.Resampling.BILINEAR) for image in images])
            vectors.append(encoder.encode_pixels(pixels))
        cosines = (vectors[0] * vectors[1]).sum(axis=1)
        print(
            f"| {name} | {milliseconds[0]:.0f} | {milliseconds[1]:.0f} "
            f"| {cosines.mean():.4f} | {cosines.min():.4f} |"
        )


def print_ranking_cost(encoder: Siglip, folder: Path) -> None:
    data = mmsearch.load_dataset(folder, split="val")
    sentences = encoder.cached_sentences(data.sentences)
    previews = [as_preview(load_image(path, min_side=EVERY_PIXEL)) for path in data.images]
    kilobytes = np.mean([len(preview) for preview in previews]) / 1000
    galleries = {
        "as they are": encoder.cached_images(data.images),
        f"as HEIC previews of 320 pixels, {kilobytes:.0f} KB": encoder.encode_images(previews),
    }
    print(f"\n| {len(data.images)} COCO photos | sentence to photo R@1, by cosine |\n|---|---|")
    for name, vectors in galleries.items():
        table = mmsearch.evaluate(vectors @ sentences.T, data)
        print(f"| {name} | {table.loc['text_to_image', 'R@1']:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=12)
    arguments = parser.parse_args()
    encoder = Siglip(torch.device("cpu"))
    print_shortcuts(encoder, large_photos(arguments.data / "camera", arguments.photos))
    print_ranking_cost(encoder, arguments.data / "coco")


if __name__ == "__main__":
    main()
