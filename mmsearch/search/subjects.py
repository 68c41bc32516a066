"""A collection's photos as the deep effort gets them: each with its file and its content's name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mmsearch.catalog import photos
from mmsearch.catalog.records import Photo
from mmsearch.catalog.view import CatalogView
from mmsearch.photos.source import as_shown
from mmsearch.ranking.looks import Subject
from mmsearch.search.page import read_photos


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


def _is_as_added(path: Path, photo: Photo) -> bool:
    """An edited file must not be kept under the old content. Times change on mere copying."""
    with suppress(OSError):
        return photo.file is not None and os.stat(path).st_size == photo.file.size
    return False
