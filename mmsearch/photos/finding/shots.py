"""Whether a JPEG and a RAW file or a video of the same name are the same shot."""

from contextlib import suppress
from datetime import datetime

from PIL.ExifTags import Base

from mmsearch.photos.formats import is_video
from mmsearch.photos.metadata.blocks import file_blocks
from mmsearch.photos.metadata.dates import parse_time
from mmsearch.photos.metadata.exif import text
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import open_source

LONGEST_LIVE_PHOTO = 6  # seconds


def is_same_shot(developed: str, raw: str) -> bool:
    """True unless their EXIF gives different cameras or different moments."""
    if is_video(raw):
        return _is_live_photo(developed, raw)
    (model, time), (raw_model, raw_time) = _model_and_time(developed), _model_and_time(raw)
    if model not in raw_model and raw_model not in model:
        return False
    return time is None or raw_time is None or _is_same_moment(time, raw_time)


def _is_live_photo(still: str, clip: str) -> bool:
    fields, time = read_metadata(clip), _model_and_time(still)[1]
    if not 0 < fields.get("duration", 0) <= LONGEST_LIVE_PHOTO:
        return False
    filmed = parse_time(fields.get("taken", ""))
    return time is None or filmed is None or _is_same_moment(time, filmed)


def _is_same_moment(one: datetime, other: datetime) -> bool:
    """Whether two clocks could have shown these at once, each in its own time zone."""
    seconds = abs((one - other).total_seconds())
    return seconds <= 26 * 3600 and (seconds + 30) % 900 <= 60


def _model_and_time(path: str) -> tuple[str, datetime | None]:
    with suppress(Exception), open_source(path) as stream:  # decoding reports what is wrong
        blocks = file_blocks(stream)
        time = blocks.shot.get(Base.DateTimeOriginal) or blocks.main.get(Base.DateTimeOriginal)
        return text(blocks.main.get(Base.Model)).lower(), parse_time(text(time))
    return "", None
