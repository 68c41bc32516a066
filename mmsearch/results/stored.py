"""What the catalogue holds for hits beyond their rows: thumbnails and vectors."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from mmsearch.catalog import parts, photos
from mmsearch.catalog.database import CHUNK, Database
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.part_ids import part_id
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.ids import check_id
from mmsearch.runtime.iteration import chunks

MOST_THUMBNAILS = 10_000  # for one result, or listing a large collection would fill the memory


def attached(view: CatalogView, hits: Hits[Hit]) -> Hits[Hit]:
    """Give hits the thumbnails that their uploads kept, and the way to their vectors."""
    hits._read_vectors = partial(vectors_of, view.database, view.revision.dimension)
    for hit in hits:
        vars(hit)["_read_vectors"] = hits._read_vectors
    uploads = list(islice((hit for hit in hits if hit.path is None), MOST_THUMBNAILS))
    if len(uploads) > 0 and view.remembered(
        "thumbnails", lambda: photos.has_thumbnails(view.database)
    ):
        held = photos.by_id(view.database, [hit.id for hit in uploads])
        contents = {name: photo.content for name, photo in held.items()}
        images = photos.thumbnails(view.database, contents.values())
        for hit in uploads:
            vars(hit)["thumbnail"] = images.get(contents.get(hit.id, 0))
    return hits


def vectors_of(database: Database, dimension: int, hits: Sequence[Hit | str]) -> np.ndarray:
    """A video's is that of the hit's moment, or for an id that of its most typical one."""
    vectors = np.empty((len(hits), dimension), np.float32)
    for chunk in chunks(enumerate(hits), CHUNK):
        held = photos.by_id(database, [check_id(hit) for _, hit in chunk])
        times, moments = parts.times(database, held.values()), {}
        for row, hit in chunk:
            number = photo.number if (photo := held.get(check_id(hit))) else 0
            places = {seconds: place for place, seconds in times.get(number, {}).items()}
            moments[row] = part_id(number, places.get(getattr(hit, "seconds", -1.0), 0))
        ids = np.array(list(moments.values()), np.int64)
        found = dict(zip(*photos.vectors(database, ids.tolist(), dimension), strict=True))
        if times:
            found.update(zip(*parts.further_vectors(database, ids, dimension), strict=True))
        for row, hit in chunk:
            if moments[row] not in found:
                raise InputError(
                    f"No photo here has the id {check_id(hit)!r}. It may have been removed, or "
                    "its file may be missing. Search again, or to search with a file, use image=."
                )
            vectors[row] = found[moments[row]]
    return vectors
