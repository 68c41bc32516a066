"""Generated images that are nothing like photos, which is where quantisation might break."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

WORDS = [
    "invoice",
    "total",
    "date",
    "meeting",
    "tomorrow",
    "thanks",
    "order",
    "delivery",
    "account",
    "settings",
]


def unusual_images(each: int) -> dict[str, list[Image.Image]]:
    """`each` images of every kind."""
    kinds = {"screenshots": _screenshot, "scans": _scan, "blank": _blank, "tiny": _tiny}
    return {
        name: [draw(number, np.random.default_rng(number)) for number in range(each)]
        for name, draw in kinds.items()
    }


def _screenshot(number: int, random: np.random.Generator) -> Image.Image:
    paper, ink = ("white", "black") if number % 2 else ("#181818", "#e0e0e0")
    image = Image.new("RGB", (600, 1200) if number % 4 < 2 else (1280, 800), paper)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, image.width, 70), fill=tuple(random.integers(0, 256, 3)))
    for top in range(100, image.height - 60, 90):
        draw.ellipse((20, top, 80, top + 60), fill=tuple(random.integers(0, 256, 3)))
        draw.text((100, top + 15), " ".join(random.choice(WORDS, 4)), fill=ink, font_size=26)
    return image


def _scan(number: int, random: np.random.Generator) -> Image.Image:
    page = Image.new("L", (850, 1100), 240)
    lines = [" ".join(random.choice(WORDS, random.integers(3, 11))) for _ in range(8 + 4 * number)]
    ImageDraw.Draw(page).text((70, 80), "\n".join(lines), fill=30, font_size=18, spacing=10)
    page = page.rotate(random.uniform(-2, 2), fillcolor=200).filter(ImageFilter.GaussianBlur(0.6))
    grain = random.normal(0, 5, (page.height, page.width))
    return Image.fromarray((np.asarray(page) + grain).clip(0, 255).astype(np.uint8))


def _blank(number: int, random: np.random.Generator) -> Image.Image:
    plain = ["black", "white", "gray"]
    colour = plain[number] if number < len(plain) else tuple(random.integers(0, 256, 3))
    return Image.new("RGB", (640, 480), colour)


def _tiny(number: int, random: np.random.Generator) -> Image.Image:
    side = 2 ** (number % 5 + 1)
    return Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8))
