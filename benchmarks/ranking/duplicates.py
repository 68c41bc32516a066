"""Which copies `duplicates` finds, and which look-alikes it keeps apart.

python -m benchmarks.ranking.duplicates DATA_FOLDER

The tolerances in photos/likeness.py were chosen on COCO's first 60 validation photos. This uses its
last ones, and pages that it draws.
"""

import random
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageFont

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


CHANGES = {
    "saved again at JPEG quality 60": lambda image: (image, 60),
    "resized to two thirds": lambda image: (scaled(image, 2 / 3), 85),
    "10% brighter": lambda image: (ImageEnhance.Brightness(image).enhance(1.1), 90),
    "not a copy: the next shot of a burst": lambda image: (next_shot(image), 90),
}


def shares_joined(pairs: list[tuple[Image.Image, Image.Image, int]]) -> str:
    """Of the pairs, by their vectors alone and then with their pixels."""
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
    print(f"{model.id}\n\n| pair | joined by vectors | and confirmed by pixels |\n|---|---|---|")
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


if __name__ == "__main__":
    main(Path(sys.argv[1]))
