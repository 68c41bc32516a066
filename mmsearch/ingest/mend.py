"""Mend: bring up to date what an earlier release stored.

A row is marked as stale by a metadata version below today's, and the later steps then read its file
again like any other. A stale vector also gets a digest that no file has, so it is encoded again.
"""

import logging
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import select

from mmsearch.catalog import parts, photos, tables
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK, Database
from mmsearch.catalog.fingerprint import is_unchanged
from mmsearch.catalog.records import State, StoredFile
from mmsearch.catalog.roots import Roots, as_path, read_roots
from mmsearch.catalog.writer import NUMBER, Writer
from mmsearch.errors import PhotoError
from mmsearch.index.regions import has_regions
from mmsearch.ingest.destination import Destination, retire, save_behind, worked_on
from mmsearch.ingest.encode import (
    UNREAD,
    are_sound,
    decoding_error,
    encode_soundly,
    read_in_batches,
)
from mmsearch.ingest.scan import Scan
from mmsearch.photos.exports import apple
from mmsearch.photos.source import ImageSource, as_shown
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

logger = logging.getLogger(__name__)
NO_FILE = "its stored vector is damaged, and it has no file. Add its image again under this id."
AGAIN = (
    "add will now look at %s photos again, so that searches find the small things in them. New "
    "photos are already saved. You can stop at any time, and the next add goes on from there."
)
NO_TURN = 0xFF  # as the turn of a fingerprint: the same bytes, but not a vector of them
Rows = dict[tuple[int, int], bytes]  # of regions, by content and place


class Stale(NamedTuple):
    """The photos whose vectors are damaged."""

    files: list[bytes]  # which are encoded again, whatever was added
    uploads: list[tuple[str, str]]  # ids, which can only be reported, with the reason


class Revisit(NamedTuple):
    """A known photo whose pixels are needed again."""

    photo: int
    content: int
    key: bytes
    file: StoredFile
    pictures: Sequence[ImageSource]  # the photo, or each moment of a video


def mend(catalog: Catalog) -> Stale:
    database, revision, roots = catalog.database, catalog.revision(), read_roots(catalog.database)
    stored = revision.unsound_contents  # None until this step has seen the collection once
    numbers = _unsound(catalog) if stored is None else np.frombuffer(stored, NUMBER).tolist()
    holders = photos.by_content(database, numbers)
    remaining = sorted({photo.content for photo in holders})
    if stored is None or len(remaining) < len(numbers):
        with catalog.write() as writer:
            if stored is None:
                _mark_stale(catalog, writer, roots, remaining)
                _retire_working_files(catalog, writer, roots)
            writer.drop_unused_contents(numbers)
            writer.set_head(unsound_contents=np.array(remaining, NUMBER).tobytes())
    files = [p.file for p in holders if p.file and p.state == State.PRESENT]
    keys = [roots.key_of(file) for file in files if roots[file.root].here]
    uploads = [(photo.id, NO_FILE) for photo in holders if photo.file is None]
    return Stale(list(filter(os.path.isfile, keys)), uploads)


def fill_regions(destination: Destination, found: Scan, cluster: str | None) -> None:
    """For the files that the scan found. Their vectors, ids and fields stay as they are."""
    database = destination.catalog.database
    if not has_regions(destination.catalog.revision().encoder_identity):
        return
    if waiting := revisits_of(database, found, photos.lacking(database, tables.regions)):
        logger.warning(AGAIN, f"{len(waiting):,}")

    def save(batch: list[Rows]) -> None:
        with destination.catalog.write() as writer:
            writer.save_regions({key: row for rows in batch for key, row in rows.items()})

    save_behind(worked_on(destination, see_regions, waiting, cluster, "Looking again"), save)


def see_regions(
    encoder: "ImageEncoder", revisits: list[Revisit]
) -> Generator[list[Rows], None, None]:
    """The rows of each. There are none for a file that cannot be read as it was."""

    def read(revisit: Revisit) -> tuple[int, list[np.ndarray]]:
        with suppress(PhotoError):
            pixels = list(map(encoder.prepare, revisit.pictures))
            if is_unchanged(revisit.key, revisit.file):
                return revisit.content, pixels
        return revisit.content, []

    for batch in read_in_batches(encoder, read, revisits):
        pixels = chunks((each for _, some in batch for each in some), encoder.batch_size)
        rows = (picture.regions for some in pixels for picture in encode_soundly(encoder, some))
        yield [
            {(content, place): row for place in range(len(some)) if (row := next(rows))}
            for content, some in batch
        ]


def revisits_of(
    database: Database, found: Scan, numbers: np.ndarray, is_wanted: Callable[[bytes], Any] = bool
) -> list[Revisit]:
    """One for each content of these photos whose file was found.

    Files that stay unreadable come up at every refresh, and should not cost loading the model.
    So the list starts with one that decodes, or is empty.
    """

    def is_unreadable(revisit: Revisit) -> bool:
        if error := next(filter(None, map(decoding_error, revisit.pictures)), None):
            logger.warning("A photo cannot be read again, and stays as it was: %s", error)
        return error is not None

    by_content: dict[int, Revisit] = {}
    for chunk in chunks(np.sort(numbers).tolist(), CHUNK):
        held = [photo for _, photo in sorted(photos.by_number(database, chunk).items())]
        times = parts.times(database, held)
        for number, _, content, _, file, metadata, *_ in held:
            if file and (key := found.roots.key_of(file)) in found.files and is_wanted(key):
                moments: list[Any] = [at for _, at in sorted(times.get(number, {}).items())]
                shown = [as_shown(as_path(key), metadata, at) for at in moments or [None]]
                by_content.setdefault(content, Revisit(number, content, key, file, shown))
    return list(dropwhile(is_unreadable, by_content.values()))


def _unsound(catalog: Catalog) -> list[int]:
    """The contents whose vectors are not of unit length, as damaged weights gave."""
    found: list[int] = []
    with progress_bar("Checking", total=None, unit="vector") as bar:
        for numbers, vectors in photos.all_vectors(catalog.database, catalog.revision().dimension):
            found += numbers[~are_sound(vectors)].tolist()
            bar.update(len(numbers))
    return found


def _mark_stale(catalog: Catalog, writer: Writer, roots: Roots, contents: list[int]) -> None:
    known = photos.fingerprints(catalog.database, contents)
    writer.save_digests({number: each.turned(NO_TURN).digest for number, each in known.items()})
    holders = [(p, p.file) for p in photos.by_content(catalog.database, contents) if p.file]
    stale = [photo._replace(file=file._replace(metadata_version=UNREAD)) for photo, file in holders]
    writer.save_photos(stale, roots)


def _retire_working_files(catalog: Catalog, writer: Writer, roots: Roots) -> None:
    """The faces that Apple Photos cuts out, and videos' posters. The first release added those."""
    row = tables.photos.c
    first = select(row.number, row.root, row.path).where(row.metadata_version == 1, photos.PRESENT)
    listed = catalog.database.rows(first.where(row.root.is_not(None)))
    numbers = [n for n, root, path in listed if apple.is_working_file(roots[root].path + path)]
    retire(writer, roots, [(p, {}) for p in photos.by_number(catalog.database, numbers).values()])
