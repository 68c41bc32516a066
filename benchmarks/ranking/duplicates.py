"""Which copies `duplicates` finds, and which look-alikes it keeps apart.

python -m benchmarks.ranking.duplicates DATA_FOLDER

The tolerances in photos/likeness.py were chosen on COCO's first 60 validation photos. This uses its
last ones, and pages that it draws.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

import mmsearch

PHOTOS, PAGES = 30, 12
GOODS = "bread milk apples rice soap tea butter onions pasta cheese lemons flour beans salt"


def bill(seed: int, *, cents: int = 0, text_size: int = 24) -> Image.Image:
    """A shop's bill. `cents` changes one digit of it."""
    chance, font = random.Random(seed), ImageFont.load_default(text_size)
    page = Image.new("RGB", (520, 900), "white")
    draw = ImageDraw.Draw(page)
    draw.text((140, 40), "CORNER MARKET", font=font, fill="black")
    for row, name in enumerate(chance.sample(GOODS.split(), 10)):
        price = f"{chance.randrange(10, 200) / 10:.1f}{cents if row == 5 else 0}"
        draw.text((40, 160 + 50 * row), name, font=font, fill="black")
        draw.text((390, 160 + 50 * row), price, font=font, fill="black")
    return page


def scaled(image: Image.Image, factor: float) -> Image.Image:
    return image.resize((round(image.width * factor), round(image.height * factor)))


def next_shot(image: Image.Image) -> Image.Image:
    """As if the camera had moved by 1% of the frame."""
    step = image.width // 100
    return image.resize(image.size, box=(step, 0, image.width, image.height - step))


def burst(image: Image.Image, seed: int) -> list[Image.Image]:
    """Four shots that differ in framing, exposure and noise. Only the first is sharp."""
    chance, shots = np.random.default_rng(seed), []
    for flaw in ("none", "focus", "shake", "focus"):
        left, top = chance.integers(0, image.width // 50, 2).tolist()
        spare = image.width // 50
        shot = image.crop((left, top, image.width - spare + left, image.height - spare + top))
        if flaw == "focus":
            shot = shot.filter(ImageFilter.GaussianBlur(chance.uniform(0.6, 1.5)))
        levels = np.asarray(shot, np.float32)
        if flaw == "shake":
            axis, length = chance.integers(2), chance.integers(3, 6)
            levels = np.mean([np.roll(levels, step, axis) for step in range(length)], axis=0)
        levels = levels * chance.uniform(0.85, 1.15) + chance.normal(
            0, chance.uniform(1, 4), levels.shape
        )
        shots.append(Image.fromarray(levels.clip(0, 255).astype(np.uint8)))
    return shots


def sharpest_first(images: list[Image.Image]) -> str:
    """A burst whose sharp shot joins no group counts as a miss."""
    with tempfile.TemporaryDirectory() as scratch:
        (library := Path(scratch) / "library").mkdir()
        for number, image in enumerate(images):
            for place, shot in enumerate(burst(image, number)):
                shot.save(library / f"{number}-{(number + place) % 4}.jpg", quality=90)
        with mmsearch.Collection(Path(scratch) / "index") as photos:
            photos.add(library)
            leaders = {group[0].path.stem for group in photos.duplicates(bursts=True)}
    led = sum(f"{number}-{number % 4}" in leaders for number in range(len(images)))
    return f"The sharpest shot leads a group in {led} of {len(images)} bursts."


CHANGES = {
    "saved again at JPEG quality 60": lambda image: (image, 60),
    "resized to two thirds": lambda image: (scaled(image, 2 / 3), 85),
    "resized to a half, at JPEG quality 60": lambda image: (scaled(image, 1 / 2), 60),
    "10% brighter": lambda image: (ImageEnhance.Brightness(image).enhance(1.1), 90),
    "not a copy: the next shot of a burst": lambda image: (next_shot(image), 90),
}


def shares_joined(pairs: list[tuple[Image.Image, Image.Image, int]]) -> str:
    """Of the pairs, those in one group with bursts, and without."""
    with tempfile.TemporaryDirectory() as scratch:
        (library := Path(scratch) / "library").mkdir()
        for number, (first, second, quality) in enumerate(pairs):
            first.save(library / f"{number}.png")
            second.save(library / f"{number}.jpg", quality=quality)
        with mmsearch.Collection(Path(scratch) / "index") as photos:
            photos.add(library)
            shares = []
            for groups in (photos.duplicates(bursts=True), photos.duplicates()):
                joined = sum(len(group) - len({hit.path.stem for hit in group}) for group in groups)
                shares.append(f"{joined / len(pairs):.0%}")
    return " | ".join(shares)


def main(folder: Path) -> None:
    paths = mmsearch.load_dataset(folder / "coco", split="val").images
    images = [Image.open(path).convert("RGB") for path in sorted(paths)[-PHOTOS:]]
    model = mmsearch.load_model()  # held, so that it loads once
    print(f"{model.id}\n\n| pair | grouped with bursts=True | confirmed as copies |\n|---|---|---|")
    for name, change in CHANGES.items():
        print(f"| A photo, {name} | {shares_joined([(i, *change(i)) for i in images])} |")
    pages = {
        "resized to two thirds": lambda n: scaled(bill(n), 2 / 3),
        "not a copy: another bill of that shop": lambda n: bill(n + PAGES),
        "not a copy: one digit differs": lambda n: bill(n, cents=1 + n % 9),
    }
    for name, other in pages.items():
        pairs = [(bill(number), other(number), 85) for number in range(PAGES)]
        print(f"| A bill, {name} | {shares_joined(pairs)} |")
    print(f"\n{sharpest_first(images)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
