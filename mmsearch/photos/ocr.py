"""Read the text in an image.

RapidOCR, from the `ocr` extra, finds the lines and reads Latin, Chinese and Japanese. The program
Tesseract reads the same lines in the languages that are named.
"""

import csv
import math
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image, ImageOps

from mmsearch.errors import InputError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import ImageSource, blaming

SHORTER_SIDE, LONGER_SIDE = 1500, 2600  # pixels; small print on a whole page is legible in these
OVERLAP = 120  # between the strips of a tall image, so that each line is whole in one
MOST_STRIPS, MOST_CHARACTERS = 12, 20_000
LEAST_TESSERACT_SCORE = 70  # of 100, on average over a line's words
_BUILT_IN = "cs da de en es fi fr hu id it ja nl no pl pt ro sv tr zh"
_CODES = "ar:ara bg:bul el:ell fa:fas he:heb hi:hin ko:kor ru:rus sr:srp th:tha uk:ukr vi:vie"
_TESSERACT_NAMES = dict(pair.split(":") for pair in _CODES.split())
_DIRECTION_MARKS = dict.fromkeys((0x200E, 0x200F))
_SETTINGS = {
    "Global.log_level": "critical",
    "Global.text_score": 0.85,  # it reads other scripts as Latin, with scores of up to 0.8
    "Global.max_side_len": LONGER_SIDE,
    "Det.limit_type": "max",  # lines are found at this size, and then read at full size
    "Det.limit_side_len": 1280,
}


def check_languages(languages: Sequence[str]) -> list[str]:
    """Tesseract's names for those that need it. Raises InputError if it cannot read one here."""
    names = [_TESSERACT_NAMES.get(str(each).lower(), str(each)) for each in languages]
    if not (names := [name for name in names if name.lower() not in _BUILT_IN.split()]):
        return []
    installed = _tesseract("--list-langs").splitlines()[1:] if shutil.which("tesseract") else []
    for name in names:
        if name not in installed:
            raise InputError(
                f"Reading the language {name!r} needs the program Tesseract with its data, as from "
                f"`apt install tesseract-ocr-{name}` or `brew install tesseract-lang`. Name a "
                f"language as 'ru', or as Tesseract does. It has: {', '.join(installed) or 'none'}."
            )
    return names


class TextReader:
    """Make one for each job: its threads would not survive a fork."""

    def __init__(self, languages: Sequence[str] = ()) -> None:
        from rapidocr import RapidOCR

        self._languages = check_languages(languages)
        self._engine = RapidOCR(params=_SETTINGS)

    def read(self, source: ImageSource) -> str:
        """Its lines from top to bottom, then those in the named languages. Raises PhotoError."""
        image = load_image(source, min_side=SHORTER_SIDE)
        scale = min(1, SHORTER_SIDE / min(image.size), LONGER_SIDE / image.width)
        image = image.resize((round(image.width * scale) or 1, round(image.height * scale) or 1))
        lines: list[str] = []
        with blaming(source):
            for strip in _strips(image):
                read = self._engine(strip, use_cls=True, use_rec=True)
                lines += [
                    line for line in getattr(read, "txts", None) or () if line not in lines[-3:]
                ]
                if self._languages:
                    lines += [line for line in self._named_lines(strip) if line not in lines]
        return "\n".join(" ".join(line.split()) for line in lines)[:MOST_CHARACTERS]

    def _named_lines(self, image: Image.Image) -> list[str]:
        """Each line is a page of one file, since Tesseract finds few lines in a photo by itself."""
        boxes = getattr(self._engine(image, use_cls=False, use_rec=False), "boxes", None)
        if boxes is None or not len(boxes):
            return []
        first, *rest = (_straightened(image, box) for box in boxes)
        with TemporaryDirectory() as folder:
            first.save(pages := f"{folder}/lines.tif", save_all=True, append_images=rest)
            return [line for each in self._languages for line in _sure_lines(pages, each)]


def _sure_lines(pages: str, language: str) -> Iterator[str]:
    """Those in another script. With English beside it, a code such as LH1234 keeps its letters."""
    # Without this, each syllable is a word. With it, words from right to left run together.
    spaces = f"preserve_interword_spaces={int(language in ('kor', 'tha'))}"
    _tesseract(pages, pages, "-l", f"{language}+eng", "--psm", "7", "-c", spaces, "txt", "tsv")
    text, table = (Path(f"{pages}.{kind}").read_text("utf-8") for kind in ("txt", "tsv"))
    scores = defaultdict(list)
    for word in csv.DictReader(table.split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE):
        if word["level"] == "5":
            scores[int(word["page_num"])].append(float(word["conf"]))
    for page, line in enumerate(text.translate(_DIRECTION_MARKS).split("\f"), 1):
        if not line.isascii() and mean(scores[page] or [0]) >= LEAST_TESSERACT_SCORE:
            yield line.strip()


def _tesseract(*arguments: str) -> str:
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}  # its threads only slow each other
    command = ["tesseract", *arguments]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def _straightened(image: Image.Image, box: Any) -> Image.Image:
    """`box` has the corners of a line, clockwise from its top left."""
    size = round(math.dist(box[0], box[1])) or 1, round(math.dist(box[0], box[3])) or 1
    corners = box[[0, 3, 2, 1]].ravel().tolist()
    line = image.transform(size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC)
    return ImageOps.expand(line, 8, tuple(line.crop((0, 0, 1, 1)).tobytes()))


def _strips(image: Image.Image) -> list[Image.Image]:
    """A scrolling screenshot would be illegible if it were shrunk to fit."""
    tops = range(0, max(1, image.height - OVERLAP), LONGER_SIDE - OVERLAP)[:MOST_STRIPS]
    return [image.crop((0, top, image.width, min(top + LONGER_SIDE, image.height))) for top in tops]
