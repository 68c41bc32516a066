"""Draw docs/results.png: small things found and outlined in the demo's public-domain photos.

python examples/results_picture.py
"""

import tempfile
from pathlib import Path

from demo import sample_photos
from PIL import Image, ImageDraw, ImageFont

import mmsearch
from mmsearch.display.thumbnails import picture_of

# None of them has a word of a file's name, so each photo is found by what it shows.
QUERIES = ["a spoon", "a badge", "a nose", "a tripod"]
HEIGHT, TITLE, GAP = 260, 34, 12


def panel(query: str, hit: mmsearch.Hit) -> Image.Image:
    """The query, above its first hit."""
    width, height = hit.metadata["width"], hit.metadata["height"]
    photo = picture_of(hit, max(width, height) * HEIGHT // height)
    panel = Image.new("RGB", (photo.width + GAP, TITLE + HEIGHT + GAP), "white")
    panel.paste(photo, (0, TITLE))
    ImageDraw.Draw(panel).text((0, 6), query, "black", ImageFont.load_default(20))
    return panel


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, mmsearch.Collection(folder) as photos:
        photos.add(sample_photos())
        panels = [panel(query, photos.search(query)[0]) for query in QUERIES]
    size = GAP + sum(each.width for each in panels), panels[0].height
    picture, left = Image.new("RGB", size, "white"), GAP
    for each in panels:
        picture.paste(each, (left, 0))
        left += each.width
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8)
    small.save(Path(__file__).parents[1] / "docs" / "results.png", optimize=True)


if __name__ == "__main__":
    main()
