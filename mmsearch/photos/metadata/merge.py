"""What a photo, its sidecars and its name say about it."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, BinaryIO

from PIL import Image

from mmsearch.photos.decoding.opening import UPRIGHT_FORMATS, is_raw, open_image, open_raw
from mmsearch.photos.decoding.pixels import turn_between, turned_size
from mmsearch.photos.exports.takeout import read_takeout, takeout_fields
from mmsearch.photos.finding.files import Listed
from mmsearch.photos.formats import is_video, suffix_of
from mmsearch.photos.metadata.blocks import Blocks, blocks_of, blocks_within, file_blocks
from mmsearch.photos.metadata.dates import best_time, is_same_moment, time_in_name
from mmsearch.photos.metadata.fields import exif_notes, exif_shot, iptc_fields, maker_fields, tidy
from mmsearch.photos.metadata.places import has_places, local_time, place_names
from mmsearch.photos.metadata.xmp import xmp_fields
from mmsearch.photos.source import ImageSource, as_image, open_file, open_source, read_text
from mmsearch.photos.videos.fields import camcorder_fields, note_fields, read_notes, tag_fields
from mmsearch.photos.videos.reading import open_video

FIELDS = (
    *("taken", "camera", "width", "height", "latitude", "longitude", "city", "region", "country"),
    *("areas", "title", "description", "keywords", "people", "rating", "sidecar_turn", "duration"),
)
# When this rises, the next `add` reads every file's metadata again. Raise it by 2 when files would
# read differently: installing the `places` extra adds the 1.
METADATA_VERSION = 4 + has_places()

FilePath = str | os.PathLike[str]
Values = dict[str, Any]  # by field, as `tidy` gives them

logger = logging.getLogger(__name__)


def read_metadata(
    source: ImageSource,
    *sidecars: FilePath,
    raw_twin: FilePath | None = None,
    listed: Listed | None = None,
) -> dict[str, Any]:
    """Those of FIELDS that the photo has, as JSON values. Never raises.

    `taken` is the camera's local time, as "2024-06-30T14:03:59". The size is of the upright photo.
    Sidecars override the file, since that is where editors put corrections.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    own = read_video(path) if is_video(path) else _read_photo(source)
    beside = _read_sidecars(sidecars, path)
    if "taken" in beside:
        beside["corrected"] = beside.pop("taken")
    if listed is not None:
        _take(beside, [("listed", listed.utc), ("zone", listed.zone), ("place", listed.place)])
        if "listed" in beside and "zone" in beside:
            beside.setdefault("corrected", beside["listed"] + beside["zone"])
    found = own | beside
    found["people"] = tidy("people", found.get("people", []) + found.get("google_people", []))
    if "size" in own:
        found["width"], found["height"] = own["size"]
    with _tolerating():
        if (turn := _sidecar_turn(own, beside, raw_twin)) != 1:
            found["width"], found["height"] = turned_size(own["size"], turn)
            found["sidecar_turn"] = turn
    if time := time_in_name(name := os.path.basename(path)):
        found["pixel_name" if "PXL_" in name else "name"] = time
    taken = best_time(found, lambda utc: _local(utc, found))
    found["taken"] = taken and taken.isoformat()
    if "place" in found:
        found["latitude"], found["longitude"] = found["place"]
        with _tolerating():
            named = place_names(*found["place"])
            found = named | found
            names = [*named.pop("areas", ()), *named.values()]  # the file's own may have won
            stated = [found.get(field) for field in ("city", "region", "country")]
            found["areas"] = tidy("areas", [name for name in names if name not in stated])
    return {field: found[field] for field in FIELDS if found.get(field) is not None}


def _local(utc: datetime, found: Values) -> datetime:
    with _tolerating():
        return utc + found["zone"] if "zone" in found else local_time(utc, found.get("place"))
    return utc


def _sidecar_turn(own: Values, beside: Values, raw_twin: FilePath | None) -> int:
    """What is left to turn once the photo is upright by its own account. 1 is nothing."""
    if "shown" not in own or beside.get("orientation", own["shown"]) == own["shown"]:
        return 1
    # A picture exported beside its RAW file shares the sidecar, but has been turned already.
    width, height = turned_size(own["size"], own["shown"])
    their_width, their_height = beside.get("stored_size", (0, 0))
    if (width - height) * (their_width - their_height) < 0:
        return 1
    if raw_twin is not None and not is_video(raw_twin):
        with open_source(raw_twin) as stream:
            if file_blocks(stream).orientation != own["shown"]:
                return 1
    return turn_between(own["shown"], beside["orientation"])


def _read_sidecars(sidecars: tuple[FilePath, ...], photo: str) -> Values:
    found: Values = {}
    for sidecar in map(os.fsencode, sidecars):
        try:
            if suffix_of(sidecar) != b"json":
                _take(found, list(xmp_fields(read_text(sidecar))))
            elif record := read_takeout(sidecar, os.fsencode(photo)):
                _take(found, takeout_fields(record))
                break  # any others are of photos with like names
        except Exception as error:  # the photo is still worth having
            name = os.fsdecode(sidecar)
            logger.warning("Left out the sidecar %s, which cannot be read: %s", name, error)
    return found


def _read_photo(source: ImageSource) -> Values:
    """With its upright `size`, and the orientation that it is `shown` in."""
    found: Values = {}
    with _tolerating():
        if isinstance(source := as_image(source), Image.Image):
            _take_image(found, source, None)
        else:
            with open_source(source) as stream:
                if is_raw(stream):
                    _take_raw(found, stream)
                else:
                    _take_image(found, open_image(stream), stream)
    return found


def read_video(path: str) -> Values:
    """By the sources of its dates, and without its name or its sidecars."""
    found: Values = {}
    with _tolerating(), open_file(path) as stream:
        blocks = blocks_within(notes := read_notes(stream))
        for fields in (xmp_fields(blocks.xmp), note_fields(notes), exif_shot(blocks)):
            _take(found, fields)
    with _tolerating(), open_video(path) as video:
        _take(found, camcorder_fields(video, path))
        _take(found, tag_fields(video))
    # Editors copy the header's time into XMP, in UTC or in local time, and even if it is unset.
    copy, header = found.get("digitised"), found.get("header", datetime(1904, 1, 1))
    if copy and is_same_moment(copy, header) and found.pop("digitised") != header:
        found["clock"] = copy
    return found


def _take_image(found: Values, image: Image.Image, stream: BinaryIO | None) -> None:
    found["size"], found["shown"] = image.size, 1
    blocks = blocks_of(image, stream)
    found["shown"] = image.info.get("original_orientation") or blocks.orientation
    if image.format not in UPRIGHT_FORMATS:
        found["size"] = turned_size(image.size, blocks.orientation)
    _take_blocks(found, blocks)
    _take(found, maker_fields(image, blocks))


def _take_raw(found: Values, stream: BinaryIO) -> None:
    _take_blocks(found, file_blocks(stream))
    raw = open_raw(stream)
    found["size"], found["shown"] = turned_size(raw.size, raw.orientation), raw.orientation
    if raw.preview is not None:
        _take_blocks(found, blocks_of(raw.preview))


def _take_blocks(found: Values, blocks: Blocks) -> None:
    _take(found, exif_shot(blocks))
    _take(found, xmp_fields(blocks.xmp))
    _take(found, iptc_fields(blocks))
    _take(found, exif_notes(blocks))


def _take(found: Values, fields: Iterable[tuple[str, Any]]) -> None:
    """The first usable value of each field wins."""
    with _tolerating():
        for field, value in fields:
            if field not in found and (usable := tidy(field, value)) is not None:
                found[field] = usable


@contextmanager
def _tolerating() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever is wrong with one block, the others still count
        logger.debug("Passed over unreadable metadata: %r", error)
