"""What a photo says about itself."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from PIL import Image

from mmsearch.photos.blocks import Blocks, blocks_of, raw_blocks
from mmsearch.photos.dates import parse_time
from mmsearch.photos.fields import Fields, exif_notes, exif_shot, iptc_fields, xmp_fields
from mmsearch.photos.maker_dates import maker_fields
from mmsearch.photos.opening import open_image
from mmsearch.photos.raw import is_raw, open_raw
from mmsearch.photos.source import ImageSource, open_source

FIELDS = (
    *("taken", "camera", "width", "height", "latitude", "longitude"),
    *("title", "description", "keywords", "rating"),
)
METADATA_VERSION = 2  # raise it when files would read differently, and `add` reads them again
MAX_SIDECAR_BYTES = 20_000_000
MAX_TEXT_CHARACTERS = 2_000
MAX_KEYWORDS = 500

logger = logging.getLogger(__name__)


def read_metadata(
    source: ImageSource,
    *sidecars: str | os.PathLike[str],
    raw_twin: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Those of FIELDS that the photo has, as JSON values. Never raises.

    `taken` is the camera's local time, as "2024-06-30T14:03:59". The size is of the upright photo.
    A sidecar overrides the file, since that is where editors put corrections.
    """
    found: dict[str, Any] = {}
    for sidecar in sidecars:
        with _tolerating(), open_source(sidecar) as file:
            _take(found, xmp_fields(file.read(MAX_SIDECAR_BYTES)))
    with _tolerating():
        if isinstance(source, Image.Image):
            _take_image(found, source, None)
        else:
            with open_source(source) as stream:
                if is_raw(stream):
                    _take_raw(found, stream)
                else:
                    _take_image(found, open_image(stream), stream)
    found.setdefault("taken", found.get("digitised"))
    found["latitude"], found["longitude"] = found.get("place", (None, None))
    return {field: found[field] for field in FIELDS if found.get(field) is not None}


@contextmanager
def _tolerating() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever is wrong with one block, the others still count
        logger.debug("Passed over unreadable metadata: %r", error)


def _take_image(found: dict[str, Any], image: Image.Image, stream: BinaryIO | None) -> None:
    found["width"], found["height"] = image.size
    blocks = blocks_of(image, stream)
    if image.format not in ("TIFF", "HEIF"):  # their readers give the upright size
        _take_size(found, image.size, blocks.orientation)
    _take_blocks(found, blocks)
    _take(found, maker_fields(image, blocks))


def _take_raw(found: dict[str, Any], stream: BinaryIO) -> None:
    _take_blocks(found, raw_blocks(stream))
    raw = open_raw(stream)
    _take_size(found, raw.size, raw.orientation)
    if raw.preview is not None:
        _take_blocks(found, blocks_of(raw.preview))


def _take_size(found: dict[str, Any], size: tuple[int, int], orientation: int) -> None:
    found["width"], found["height"] = size[::-1] if orientation > 4 else size


def _take_blocks(found: dict[str, Any], blocks: Blocks) -> None:
    _take(found, exif_shot(blocks))
    _take(found, xmp_fields(blocks.xmp))
    _take(found, iptc_fields(blocks))
    _take(found, exif_notes(blocks))


def _take(found: dict[str, Any], fields: Fields) -> None:
    """The first usable value of each field wins."""
    with _tolerating():
        for field, value in fields:
            if field not in found and value is not None:
                with suppress(ValueError, OverflowError):
                    if (tidy := _TIDY[field](value)) is not None:
                        found[field] = tidy


def _text(value: str) -> str | None:
    plain = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", value).split())
    return plain[:MAX_TEXT_CHARACTERS] or None


def _time(value: str) -> str | None:
    return time.isoformat() if (time := parse_time(value)) else None


def _camera(value: tuple[str, str]) -> str | None:
    """The make is said once: NIKON CORPORATION and NIKON D90 give NIKON D90."""
    make, model = value
    make = re.split(r"(?i),? (?:corp|co\b|company|imaging|optical|electric|techwin|inc)", make)[0]
    named = any(word in model.lower() for word in make.lower().split())
    return _text(model if named else f"{make} {model}")


def _place(value: tuple[float | None, float | None]) -> tuple[float, float] | None:
    latitude, longitude = value
    if latitude is None or longitude is None or value == (0, 0):  # a receiver without a fix
        return None
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return (round(latitude, 7), round(longitude, 7)) if on_earth else None


def _keywords(value: list[str]) -> list[str] | None:
    return list(dict.fromkeys(filter(None, map(_text, value))))[:MAX_KEYWORDS] or None


def _rating(value: str | float) -> int | None:
    """Stars from 0 to 5, and -1 for a rejected photo."""
    stars = round(float(value))
    return stars if -1 <= stars <= 5 else None


_TIDY: dict[str, Callable[[Any], Any]] = {
    "taken": _time,
    "digitised": _time,
    "camera": _camera,
    "place": _place,
    "title": _text,
    "description": _text,
    "keywords": _keywords,
    "rating": _rating,
}
