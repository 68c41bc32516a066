"""The fields in a JSON sidecar of Google Takeout."""

import json
import os
from datetime import datetime, timedelta
from typing import Any

from mmsearch.photos.exports.takeout_names import title_agrees
from mmsearch.photos.metadata.fields import Fields

# Other programs leave JSON beside photos too.
_OWN_KEYS = {"photoTakenTime", "creationTime", "geoData", "geoDataExif", "imageViews", "people"}


def read_takeout(content: str, sidecar: str, photo: str) -> dict[str, Any] | None:
    """The sidecar's record, or None if it is not Google's or is another photo's."""
    record = json.loads(content)
    if not isinstance(record, dict) or _OWN_KEYS.isdisjoint(record):
        return None
    names = os.path.basename(photo), os.path.basename(sidecar)
    return record if title_agrees(*names, str(record.get("title") or "")) else None


def takeout_fields(record: dict[str, Any]) -> Fields:
    """Not `title`, which is the file's name, nor `creationTime`, which is when it was uploaded."""
    yield "description", record.get("description")
    for key in ("geoData", "geoDataExif"):  # the first has the owner's corrections
        if isinstance(spot := record.get(key), dict):
            yield "place", (spot.get("latitude"), spot.get("longitude"))
    if isinstance(people := record.get("people"), list):
        yield "google_people", [each.get("name") for each in people if isinstance(each, dict)]
    time = record.get("photoTakenTime")
    if isinstance(time, dict) and (seconds := float(time.get("timestamp") or 0)):
        yield "utc", (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
