"""What the steps of a refresh hand to each other."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.ingest.report import Tally
from mmsearch.photos.finding.files import PhotoFile


class Change(NamedTuple):
    """A file that the catalogue does not have as it is now. Each step fills in more of it."""

    file: PhotoFile  # with absolute paths
    photo: int | None  # the photo that it is, or None for a new one
    merged: tuple[int, ...] = ()  # other photos that it stands for: links to it, and previews
    fingerprint: Fingerprint | None = None  # None while its content is unknown
    metadata: dict[str, Any] | None = None  # None: keep the photo's own, and read it next time
    vector: np.ndarray | None = None  # only for a content that the catalogue lacks
    moments: Sequence[tuple[float, np.ndarray]] = ()  # likewise, a video's seconds and vectors
    is_final: bool = True  # if not, the file comes again once it is encoded


class Failure(NamedTuple):
    """A file that could not be encoded."""

    change: Change
    reason: str
    lasting: bool  # it would fail again until the file changes


class Departures(NamedTuple):
    """Photos that no file stands for any more."""

    missing: Collection[int] = ()
    twinned: Collection[int] = ()  # RAW files that are now part of their JPEG's photo
    not_photos: Collection[int] = ()  # Apple Photos' working files, which an earlier release added
    stale_skips: Collection[bytes] = ()  # not photos, but files that are no longer to be skipped


# A Tally counts what needs no commit. Everything in one batch is committed together.
Batch = list[Change | Failure | Departures | Tally]
