"""A collection's photos as the deep effort gets them: each with its file and its content's name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mmsearch.catalog import parts, photos
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.view import CatalogView
from mmsearch.index.part_ids import photo_of, place_of
from mmsearch.photos.source import as_shown
from mmsearch.ranking.looks import Subject


def subjects_of(view: CatalogView, ids: Iterable[int]) -> list[Subject]:
    """For the index's ids. A photo that has just gone has neither."""
    ids = [int(each) for each in ids]
    present, roots, seconds = read_photos(view, set(ids))
    known = photos.fingerprints(view.database, {photo.content for photo in present.values()})
    unknown = [photo.number for photo in present.values() if photo.content not in known]
    numbers, vectors = photos.vectors(view.database, unknown, view.revision.dimension)
    vector_of = dict(zip(numbers.tolist(), vectors, strict=True))

    def subject(id: int, photo: Photo) -> Subject:
        path, content = roots.path_of(photo), None
        if photo.content in known:
            content = known[photo.content].digest + str(seconds.get(id, "")).encode()
        elif photo.number in vector_of:  # it came as pixels or as a vector
            content = ascii(photo.id).encode() + vector_of[photo.number].tobytes()
        if path is None or not _is_as_added(path, photo):
            return Subject(None, content)
        return Subject(as_shown(path, photo.file_metadata, seconds.get(id)), content)

    return [subject(id, present[id]) if id in present else Subject(None) for id in ids]


def read_photos(
    view: CatalogView, ids: set[int]
) -> tuple[dict[int, Photo], Roots, dict[int, float]]:
    """The photo of each of the index's ids, and the seconds of those that are in videos."""
    found = photos.by_number(view.database, set(map(photo_of, ids)))
    # Whatever another writer has taken away since the shortlist was made is left out.
    present = {n: p for n in ids if (p := found.get(photo_of(n))) and p.state == State.PRESENT}
    times = parts.times(view.database, found.values())
    seconds = {
        n: times[p.number].get(place_of(n), 0.0) for n, p in present.items() if p.number in times
    }
    return present, view.roots_of(found.values()), seconds


def _is_as_added(path: Path, photo: Photo) -> bool:
    """An edited file must not be kept under the old content. Times change on mere copying."""
    with suppress(OSError):
        return photo.file is not None and os.stat(path).st_size == photo.file.size
    return False
