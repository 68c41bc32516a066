"""Where derived files go that belong to no collection."""

import os
from pathlib import Path

from platformdirs import user_cache_path

OWNER_ONLY = 0o700  # for the folders that we make. One that is already there keeps its own mode.


def cache_folder() -> Path:
    """MMSEARCH_CACHE, or the user's cache folder. Everything in it can be made again."""
    folder = Path(os.environ.get("MMSEARCH_CACHE") or user_cache_path("mmsearch")).expanduser()
    folder.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    return folder
