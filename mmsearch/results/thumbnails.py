"""Give hits the thumbnails that their uploads kept."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.results.hits import Hit

Shown = TypeVar("Shown", bound=Iterable[Hit])
MOST_THUMBNAILS = 10_000  # for one result, or listing a large collection would fill the memory


def with_thumbnails(view: CatalogView, hits: Shown) -> Shown:
    uploads = list(islice((hit for hit in hits if hit.path is None), MOST_THUMBNAILS))
    if not uploads:
        return hits
    if view.remembered("any thumbnail", lambda: photos.has_thumbnails(view.database)):
        held = photos.by_id(view.database, [hit.id for hit in uploads])
        contents = {name: photo.content for name, photo in held.items()}
        images = photos.thumbnails(view.database, contents.values())
        for hit in uploads:
            vars(hit)["thumbnail"] = images.get(contents.get(hit.id, 0))
    return hits
