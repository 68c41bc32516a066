"""A collection's photos as the deep effort gets them: each with its file and its content's name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mmsearch.catalog import parts, photos
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.view import CatalogView
from mmsearch.index.part_ids import part_id, photo_of, place_of
from mmsearch.photos.source import as_shown
from mmsearch.ranking.looks import Subject
from mmsearch.runtime.iteration import chunks

# The deep effort's two models in mmsearch 0.1, whose looks a collection may still hold.
OLD_LOOKERS = ("smolvlm-512:8a3d453d7d23c92e", "siglip-256:fa34f822f016dbb1:squash-bilinear")


def subjects_of(view: CatalogView, ids: Iterable[int]) -> list[Subject]:
    """For the index's ids. A photo that was removed meanwhile gives an empty Subject."""
    ids = [int(each) for each in ids]
    present, roots, seconds = read_photos(view, set(ids))
    subjects = _named(view, present, seconds)
    for id, photo in present.items():
        if (path := roots.path_of(photo)) and _is_as_added(path, photo):
            source = as_shown(path, photo.file_metadata, seconds.get(id))
            subjects[id] = subjects[id]._replace(source=source)
    return [subjects.get(id, Subject(None)) for id in ids]


def new_keys(view: CatalogView) -> Iterator[bytes]:
    """Today's key for each look that mmsearch 0.1 may have made of the catalogue's photos."""
    for listed in chunks(photos.everything(view.database), CHUNK):
        by_id, seconds = {photo.number: photo for photo in listed}, {}
        for number, times in parts.times(view.database, listed).items():
            for place, time in times.items():
                by_id[part_id(number, place)], seconds[part_id(number, place)] = by_id[number], time
        for subject in _named(view, by_id, seconds).values():
            yield from map(subject.key_for, OLD_LOOKERS)


def _named(
    view: CatalogView, by_id: dict[int, Photo], seconds: dict[int, float]
) -> dict[int, Subject]:
    known = photos.fingerprints(view.database, {photo.content for photo in by_id.values()})
    unknown = [photo.number for photo in by_id.values() if photo.content not in known]
    numbers, vectors = photos.vectors(view.database, unknown, view.revision.dimension)
    vector_of = dict(zip(numbers.tolist(), vectors, strict=True))

    def name(id: int, photo: Photo) -> bytes | None:
        if photo.content in known:
            return known[photo.content].digest + str(seconds.get(id, "")).encode()
        vector = vector_of.get(photo.number)  # it came as pixels or as a vector
        return None if vector is None else ascii(photo.id).encode() + vector.tobytes()

    return {id: Subject(None, name(id, photo), photo.content) for id, photo in by_id.items()}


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
