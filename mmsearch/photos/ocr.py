"""Read the text in an image, with RapidOCR from the `ocr` extra. Its models come with it."""

from PIL import Image

from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import ImageSource, blaming

SHORTER_SIDE, LONGER_SIDE = 1500, 2600  # pixels; small print on a whole page is legible in these
OVERLAP = 120  # between the strips of a tall image, so that each line is whole in one
MOST_STRIPS, MOST_CHARACTERS = 12, 20_000
_SETTINGS = {
    "Global.log_level": "critical",
    "Global.max_side_len": LONGER_SIDE,
    "Det.limit_type": "max",  # lines are found at this size, and then read at full size
    "Det.limit_side_len": 1280,
}


class TextReader:
    """Make one for each job: its threads would not survive a fork."""

    def __init__(self) -> None:
        from rapidocr import RapidOCR

        self._engine = RapidOCR(params=_SETTINGS)

    def read(self, source: ImageSource) -> str:
        """Its lines, from top to bottom. Raises PhotoError."""
        image = load_image(source, min_side=SHORTER_SIDE)
        scale = min(1, SHORTER_SIDE / min(image.size), LONGER_SIDE / image.width)
        image = image.resize((round(image.width * scale) or 1, round(image.height * scale) or 1))
        lines: list[str] = []
        with blaming(source):
            for strip in _strips(image):
                found = getattr(self._engine(strip), "txts", None) or ()
                lines += [line for line in found if line not in lines[-3:]]
        return "\n".join(" ".join(line.split()) for line in lines)[:MOST_CHARACTERS]


def _strips(image: Image.Image) -> list[Image.Image]:
    """A scrolling screenshot would be illegible if it were shrunk to fit."""
    tops = range(0, max(1, image.height - OVERLAP), LONGER_SIDE - OVERLAP)[:MOST_STRIPS]
    return [image.crop((0, top, image.width, min(top + LONGER_SIDE, image.height))) for top in tops]
