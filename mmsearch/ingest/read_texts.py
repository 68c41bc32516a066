"""`ocr=True`: read the text in the photos that seem to hold some. It resumes where it stopped."""

import logging
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmsearch.catalog import photos, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import as_path, read_roots
from mmsearch.errors import PhotoError
from mmsearch.ingest.batches import commit_batches
from mmsearch.ingest.choices import Choice
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.scan import Scan
from mmsearch.photos.source import ImageSource, as_shown
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder
    from mmsearch.models.text_gate import TextGate

logger = logging.getLogger(__name__)
Read = tuple[int, str]  # a content and its text


class Page(NamedTuple):
    content: int
    source: ImageSource
    path: bytes
    stamp: tuple[int, int]  # the size and time of the file that has this content


def read_texts(destination: Destination, found: Scan, choice: Choice, cluster: str | None) -> None:
    catalog, pages = destination.catalog, dict[int, Page]()

    @cache
    def gate() -> "TextGate":
        from mmsearch.models.text_gate import TextGate

        return TextGate(destination.load_encoder())

    for unread in _unread(catalog, found, choice):
        dimension = catalog.revision().dimension
        numbers, vectors = photos.vectors(catalog.database, unread, dimension)
        passing, plain = set(numbers[gate().may_hold_text(vectors)].tolist()), []
        for number, photo in unread.items():
            assert photo.file is not None
            if photo.is_video or number not in passing:
                plain.append((photo.content, ""))
            else:
                key, stamp = found.roots.key_of(photo.file), (photo.file.size, photo.file.mtime_ns)
                source = as_shown(as_path(key), photo.file_metadata)
                pages[photo.content] = Page(photo.content, source, key, stamp)
        _save(catalog, plain)
    with (
        progress_bar("Reading text", total=len(pages), unit="photo") as bar,
        closing(_results(destination, list(pages.values()), cluster)) as results,
    ):
        for batch in commit_batches([result] for result in results):
            _save(catalog, batch)
            bar.update(len(batch))


def read_on_worker(encoder: "ImageEncoder", pages: list[Page]) -> list[Read]:
    return list(_read(pages))


def _unread(catalog: Catalog, found: Scan, choice: Choice) -> Iterator[dict[int, Photo]]:
    """Of the files that the scan found, by number."""
    for numbers in chunks(np.sort(texts.unread_photos(catalog.database)).tolist(), CHUNK):
        wanted = {
            number: photo
            for number, photo in photos.by_number(catalog.database, numbers).items()
            if photo.file
            and (key := found.roots.key_of(photo.file)) in found.files
            and choice.is_on(found.roots, key)
        }
        if wanted:
            yield wanted


def _results(
    destination: Destination, pages: list[Page], cluster: str | None
) -> Generator[Read, None, None]:
    if pages and cluster is None:
        yield from _read(pages)
    elif pages and cluster is not None:
        from mmsearch.ingest.cluster import map_on_cluster

        encoder = destination.load_encoder()
        yield from map_on_cluster(
            read_on_worker, pages, encoder=encoder.name, identity=encoder.identity, address=cluster
        )


def _read(pages: Sequence[Page]) -> Iterator[Read]:
    from mmsearch.photos.ocr import TextReader

    reader = TextReader()
    for page in pages:
        try:
            text, status = reader.read(page.source), os.stat(page.path)
        except (PhotoError, OSError) as error:
            logger.warning("The next add will try again to read this one's text: %s", error)
            continue
        if (status.st_size, status.st_mtime_ns) == page.stamp:
            yield page.content, text


def _save(catalog: Catalog, results: list[Read]) -> None:
    if not (read := dict(results)):
        return
    with catalog.write() as writer:
        holders = photos.by_content(catalog.database, read)  # another writer may have removed some
        writer.save_texts({photo.content: read[photo.content] for photo in holders})
        changed = [texts.with_text(p, read[p.content]) for p in holders if read[p.content]]
        writer.save_photos(changed, read_roots(catalog.database))
