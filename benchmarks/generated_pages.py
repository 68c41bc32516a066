"""Screenshots, receipts and letters, each with something rare to search for."""

import random
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter, ImageFont

_SYLLABLES = "ko wal ber nik sto var men dri gal hof pes tru zan lor fi kra dun bel osk rim"
SHOPS = ("Lidl", "Corner Market", "Green Grocer", "City Pharmacy", "Harbour Cafe")
GOODS = "Milk,Bread,Bananas,Dog food,Cat litter,Pizza,Coffee,Cake,Umbrella,Sandwich,Soap,Flowers"


class Page(NamedTuple):
    kind: str
    image: Image.Image
    query: str


def generated_page(number: int, sentences: Sequence[str]) -> Page:
    """Its running text is drawn from `sentences`."""
    kind, draw = list(KINDS.items())[number % len(KINDS)]
    return Page(kind, *draw(random.Random(number), sentences))


def _surname(chance: random.Random) -> str:
    return "".join(chance.sample(_SYLLABLES.split(), 3)).title()


def _font(size: int, name: str = "DejaVuSans") -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"{name}.ttf", size)


def _phone(chance: random.Random, title: str) -> tuple[Image.Image, ImageDraw.ImageDraw, str]:
    paper, ink = chance.choice([("white", "black"), ("#151515", "#e8e8e8")])
    draw = ImageDraw.Draw(image := Image.new("RGB", (1080, 2340), paper))
    draw.rectangle((0, 0, 1080, 260), fill=tuple(chance.randrange(140) for _ in range(3)))
    draw.text((40, 30), f"{chance.randrange(24)}:{chance.randrange(10, 60)}", "white", _font(36))
    draw.text((60, 140), title, "white", _font(56))
    return image, draw, ink


def _boarding_pass(chance: random.Random, _: Sequence[str]) -> tuple[Image.Image, str]:
    flight = f"{chance.choice(['LH', 'BA', 'TP', 'UA', 'AF'])}{chance.randrange(1000, 9999)}"
    image, draw, ink = _phone(chance, "Boarding pass")
    rows = {"Passenger": _surname(chance), "Flight": flight, "Seat": f"{chance.randrange(1, 40)}C"}
    for place, (name, value) in enumerate(rows.items()):
        draw.text((80, 360 + 220 * place), name, "gray", _font(38))
        draw.text((80, 415 + 220 * place), value, ink, _font(68))
    code = Image.frombytes("1", (32, 32), chance.randbytes(128))
    image.paste(code.resize((576, 576)), (252, 1200))
    return image, flight


def _chat(chance: random.Random, sentences: Sequence[str]) -> tuple[Image.Image, str]:
    image, draw, ink = _phone(chance, "Family")
    messages = chance.choices(sentences, k=7)
    messages[chance.randrange(7)] = f"Ask for Dr {(name := _surname(chance))} when you get there"
    for place, message in enumerate(messages):
        left, top = 40 + 200 * (place % 2), 320 + 280 * place
        fill = "#2a7fde" if place % 2 else "#8a8a8a"
        draw.rounded_rectangle((left, top, left + 800, top + 220), 36, fill)
        lines = "\n".join(textwrap.wrap(message, 32)[:3])
        draw.text((left + 30, top + 30), lines, ink, _font(42), spacing=12)
    return image, name


def _receipt(chance: random.Random, _: Sequence[str]) -> tuple[Image.Image, str]:
    prices = {name: chance.randrange(80, 2500) / 100 for name in chance.sample(GOODS.split(","), 7)}
    shop, total = chance.choice(SHOPS), sum(prices.values())
    lines = [shop.upper().center(26), f"{chance.randrange(1, 99)} Station Road".center(26), ""]
    lines += [f"{name:<18}{price:>8.2f}" for name, price in (prices | {"TOTAL": total}).items()]
    text = "\n".join([*lines, "", "Thank you".center(26)])
    paper = Image.new("RGBA", (760, 1100), "#f1eee6")
    ImageDraw.Draw(paper).text((60, 90), text, "#333", _font(40, "DejaVuSansMono"), spacing=26)
    return _photographed(chance, paper), f"{shop} {total:.2f}"


def _letter(chance: random.Random, sentences: Sequence[str]) -> tuple[Image.Image, str]:
    body = textwrap.fill(" ".join(chance.choices(sentences, k=24)), 72)
    text = f"Dear customer,\n\n{body}\n\nYours sincerely,\nA. {(name := _surname(chance))}"
    paper = Image.new("RGBA", (1240, 1750), "#f8f8f8")
    ImageDraw.Draw(paper).text((110, 160), text, "#222", _font(25, "DejaVuSerif"), spacing=16)
    return _photographed(chance, paper), name


def _photographed(chance: random.Random, paper: Image.Image) -> Image.Image:
    """A little askew and out of focus, on a table."""
    paper = paper.rotate(chance.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
    colour = tuple(chance.randrange(top - 50, top) for top in (150, 120, 90))
    table = Image.new("RGB", (paper.width + 300, paper.height + 300), colour)
    table.paste(paper, (chance.randrange(300), chance.randrange(300)), paper)
    return table.filter(ImageFilter.GaussianBlur(0.8))


KINDS = {
    "a boarding pass, by its flight": _boarding_pass,
    "a chat, by a surname": _chat,
    "a receipt, by its shop and total": _receipt,
    "a letter, by a surname": _letter,
}
