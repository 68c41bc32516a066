"""What a photo says about itself."""

import os
from typing import Any

from mmsearch.photos.decode import ImageSource

FIELDS = "taken camera width height latitude longitude title description keywords rating".split()


def read_metadata(
    source: ImageSource, sidecar: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    return {}
