"""The fields in a video's header."""

import re

from mmsearch.photos.metadata.fields import Fields
from mmsearch.photos.videos.colour import played_size
from mmsearch.photos.videos.reading import Video

_APPLE = "com.apple.quicktime."
_ISO_6709 = re.compile(r"([-+]\d\d?(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)(?![\d.])")
_UNSET_CLOCKS = ("1904-01-01", "1970-01-01")


def video_fields(video: Video) -> Fields:
    """Its best value of each field comes first."""
    stated = video.stream.metadata | video.container.metadata
    tags = {name.lower().removeprefix(_APPLE): text for name, text in stated.items()}
    yield "taken", tags.get("creationdate")
    if not (created := tags.get("creation_time", "")).startswith(_UNSET_CLOCKS):
        yield "utc" if created.endswith("Z") else "taken", created
    yield "digitised", tags.get("date")
    if spot := _ISO_6709.match(tags.get("location.iso6709") or tags.get("location", "")):
        yield "place", spot.groups()
    make, model = (tags.get(name, "") for name in ("make", "model"))
    yield "camera", (make, model)
    yield "camera", tuple(tags.get(f"com.android.{name}", "") for name in ("manufacturer", "model"))
    yield "live_photo", tags.get("content.identifier")
    yield "title", tags.get("title")
    yield "description", tags.get("description")
    yield "duration", video.stated_duration or video.duration()
    yield "size", played_size(video.frame_at(0), video.stream.sample_aspect_ratio)
