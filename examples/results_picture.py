"""Draw docs/results.png: real results on the demo's public-domain photos.

python examples/results_picture.py
"""

import tempfile
from pathlib import Path

from demo import sample_photos
from PIL import Image, ImageDraw, ImageFont, ImageOps

import mmsearch
from mmsearch.photos.decoding.decode import load_image

# None of them has a word of a file's name, so each photo is found by what it shows.
QUERIES = ["a woman in an orange suit", "ready for lift-off", "eine Katze", "distant galaxies"]
BEST, NEXT, GAP = 200, 96, 8


def column(query: str, hits: list) -> Image.Image:
    """The query, its best hit, and the next two beneath."""
    panel = Image.new("RGB", (BEST, 30 + BEST + GAP + NEXT), "white")
    draw = ImageDraw.Draw(panel)
    draw.text((0, 4), query, "black", ImageFont.load_default(16))
    below = 30 + BEST + GAP
    places = [(0, 30, BEST), (0, below, NEXT), (NEXT + GAP, below, NEXT)]
    for hit, (left, top, side) in zip(hits, places, strict=True):
        panel.paste(ImageOps.fit(load_image(hit.path, min_side=side), (side, side)), (left, top))
        draw.rectangle((left, top + side - 18, left + 44, top + side - 1), "black")
        draw.text(
            (left + 4, top + side - 17), f"{hit.score:.2f}", "white", ImageFont.load_default(13)
        )
    return panel


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, mmsearch.Collection(folder) as photos:
        photos.add(sample_photos())
        columns = list(map(column, QUERIES, photos.search_many(QUERIES, k=3)))
    step = BEST + 3 * GAP
    picture = Image.new("RGB", (len(columns) * step, columns[0].height + 3 * GAP), "white")
    for place, panel in enumerate(columns):
        picture.paste(panel, (place * step + GAP * 3 // 2, GAP))
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8)
    small.save(Path(__file__).parents[1] / "docs" / "results.png", optimize=True)


if __name__ == "__main__":
    main()
