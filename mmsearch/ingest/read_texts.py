"""`ocr=`: read the text in the photos that seem to hold some. It resumes where it stopped."""

import logging
from collections.abc import Generator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmsearch.catalog import photos, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.fingerprint import is_unchanged
from mmsearch.catalog.records import StoredFile
from mmsearch.catalog.roots import as_path, read_roots
from mmsearch.errors import PhotoError
from mmsearch.ingest.destination import Destination, save_behind, worked_on
from mmsearch.ingest.scan import Scan
from mmsearch.ingest.targets import ByFolder, innermost
from mmsearch.photos.source import ImageSource, as_shown
from mmsearch.runtime.iteration import chunks

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

logger = logging.getLogger(__name__)
Read = list[tuple[int, str]]  # contents and their texts


class Page(NamedTuple):
    content: int
    key: bytes
    file: StoredFile
    source: ImageSource
    languages: tuple[str, ...]


def read_texts(destination: Destination, found: Scan, cluster: str | None) -> None:
    if not found.choices.is_on_anywhere("ocr"):
        return
    catalog, pages, gate = destination.catalog, dict[int, Page](), None
    unread = found.among(catalog.database, np.sort(texts.unread_photos(catalog.database)).tolist())
    wanted = ((key, photo) for key, photo in unread if found.choices.switch("ocr", key))
    for chunk in chunks(wanted, CHUNK):
        from mmsearch.models.text_gate import TextGate

        gate, plain = gate or TextGate(destination.load_encoder()), []
        numbers, dimension = [photo.number for _, photo in chunk], catalog.revision().dimension
        present, vectors = photos.vectors(catalog.database, numbers, dimension)
        passing = set(present[gate.may_hold_text(vectors)].tolist())
        for key, photo in chunk:
            if photo.file and photo.number in passing and not photo.is_video:
                source = as_shown(as_path(key), photo.file_metadata)
                languages = _languages(found.choices.switch("ocr", key))
                pages[photo.content] = Page(photo.content, key, photo.file, source, languages)
            else:
                plain.append((photo.content, ""))
        _save(catalog, plain)
    batches = worked_on(destination, read_pages, list(pages.values()), cluster, "Reading text")
    save_behind(batches, lambda batch: _save(catalog, batch))


def read_pages(encoder: "ImageEncoder", pages: list[Page]) -> Generator[Read, None, None]:
    from mmsearch.photos.ocr import TextReader

    reader = cache(lambda languages: TextReader())
    for page in pages:
        try:
            text = reader(page.languages).read(page.source)
        except PhotoError as error:
            logger.warning("The next add will try again to read this one's text: %s", error)
            continue
        if is_unchanged(page.key, page.file):
            yield [(page.content, text)]


def forget_other_languages(catalog: Catalog, found: Scan, stored: ByFolder) -> None:
    """The photos of a folder that is given other languages are read again."""
    if not (given := found.targets.switches.get("ocr")):
        return
    numbers = [
        row.number
        for key, row in found.rows.at.items()
        if found.targets.covers(key)
        and _languages(innermost(stored, "ocr", key)) != _languages(given)
    ]
    for chunk in chunks(numbers, CHUNK):
        with catalog.write() as writer:
            writer.forget_texts(
                {p.content for p in photos.by_number(catalog.database, chunk).values()}
            )


def _languages(choice: bool | list[str]) -> tuple[str, ...]:
    return () if isinstance(choice, bool) else tuple(choice)


def _save(catalog: Catalog, results: Read) -> None:
    if not (read := dict(results)):
        return
    with catalog.write() as writer:
        holders = photos.by_content(catalog.database, read)  # another writer may have removed some
        writer.save_texts({photo.content: read[photo.content] for photo in holders})
        changed = [new for p in holders if (new := texts.with_text(p, read[p.content])) is not p]
        writer.save_photos(changed, read_roots(catalog.database))
