"""`ocr=`: read the text in the photos that seem to hold some. It resumes where it stopped."""

import logging
from collections.abc import Generator
from functools import cache, partial
from typing import TYPE_CHECKING

from mmsearch.catalog import photos, tables, texts
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.fingerprint import is_unchanged
from mmsearch.catalog.roots import read_roots
from mmsearch.errors import PhotoError
from mmsearch.ingest.destination import Destination, save_behind, worked_on
from mmsearch.ingest.mend import Revisit, revisits_of
from mmsearch.ingest.scan import Scan
from mmsearch.ingest.targets import ByFolder, innermost
from mmsearch.photos.formats import is_video
from mmsearch.runtime.iteration import chunks

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

logger = logging.getLogger(__name__)
Read = list[tuple[int, str]]  # contents and their texts


def read_texts(destination: Destination, found: Scan, cluster: str | None) -> None:
    catalog, choice = destination.catalog, partial(found.choices.switch, "ocr")
    if not found.choices.is_on_anywhere("ocr"):
        return
    unread = revisits_of(
        catalog.database, found, photos.lacking(catalog.database, tables.texts), choice
    )
    if not unread:
        return
    from mmsearch.models.text_gate import TextGate

    gate, dimension, pages = TextGate(destination.load_encoder()), catalog.revision().dimension, []
    for chunk in chunks(unread, CHUNK):
        stills = [each.photo for each in chunk if not is_video(each.key)]
        numbers, vectors = photos.vectors(catalog.database, stills, dimension)
        passing = set(numbers[gate.may_hold_text(vectors)].tolist())
        pages += [(each, _languages(choice(each.key))) for each in chunk if each.photo in passing]
        _save(catalog, [(each.content, "") for each in chunk if each.photo not in passing])
    batches = worked_on(destination, read_pages, pages, cluster, "Reading text")
    save_behind(batches, partial(_save, catalog))


def read_pages(
    encoder: "ImageEncoder", pages: list[tuple[Revisit, tuple[str, ...]]]
) -> Generator[Read, None, None]:
    from mmsearch.photos.ocr import TextReader

    reader = cache(TextReader)
    for page, languages in pages:
        try:
            text = reader(languages).read(page.pictures[0])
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
    if held := photos.by_number(catalog.database, numbers):
        with catalog.write() as writer:
            writer.forget_texts({photo.content for photo in held.values()})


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
