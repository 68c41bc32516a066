"""Write a collection for later releases to open: python -m tests.collection.write_format

Run it once for each new format, and never again for one that has been released.
"""

import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

from PIL import Image, ImageDraw

import mmsearch
from benchmarks.generated_videos import held, write_video
from mmsearch.catalog.tables import FORMAT

SHAPES = {
    "Rome 2019/IMG_0001.png": ("ellipse", "red"),
    "IMG_0002.png": ("rectangle", "blue"),
    "IMG_0003.png": ("rectangle", "green"),
    "gone.png": ("ellipse", "black"),
}
FILMED = [("ellipse", "purple"), ("rectangle", "orange")]


def drawn(shape, colour):
    image = Image.new("RGB", (224, 224), "white")
    getattr(ImageDraw.Draw(image), shape)((40, 40, 184, 184), fill=colour)
    return image


def write(target):
    with tempfile.TemporaryDirectory() as scratch, patch("platform.node", return_value="example"):
        shapes, folder = Path(scratch) / "shapes", Path(scratch) / "collection"
        (shapes / "Rome 2019").mkdir(parents=True)
        for month, (name, look) in enumerate(SHAPES.items(), 6):
            exif = Image.Exif()
            exif.get_ifd(0x8769)[0x9003] = f"2019:0{month}:15 12:00:00"  # taken
            drawn(*look).save(shapes / name, exif=exif.tobytes())
        with mmsearch.Collection(folder) as photos:
            write_video(shapes / "film.mp4", held([drawn(*look) for look in FILMED], 5))
            note = Image.new("RGB", (600, 200), "white")
            ImageDraw.Draw(note).text(
                (30, 30), "Boarding pass\nFlight LH1234", "black", font_size=56
            )
            note.save(shapes / "note.png")
            photos.add(shapes, videos=True, ocr=True, exclude=["*.gif"])
            photos.update({"album": "Rome"}, paths=shapes / "Rome 2019")
            (shapes / "gone.png").unlink()
            photos.add(shapes)
            metadata = {"price": 9.5, "tags": ["new", "sale"]}
            photos.add_images(
                drawn("rectangle", "yellow"), ids="sku-1", metadata=metadata, thumbnails=True
            )
            photos.add_sentences(["A red circle.", "A blue square."])
        derived = shutil.ignore_patterns("snapshots", "*.lock", "erased")
        shutil.copytree(scratch, target, ignore=derived)


if __name__ == "__main__":
    write(Path(__file__).parent / f"format_{FORMAT}")
