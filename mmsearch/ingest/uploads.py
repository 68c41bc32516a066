"""Add photos that have no file behind them: images and vectors."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import Fingerprint, fingerprint
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots
from mmsearch.display.thumbnails import thumbnail_jpeg
from mmsearch.encoders.given_vectors import check_vectors
from mmsearch.errors import InputError, PhotoError
from mmsearch.ingest.batches import COMMIT_PHOTOS, commit_batches
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.report import Tally
from mmsearch.ingest.upload_arguments import Label, check_labels
from mmsearch.ingest.vectors import are_sound, encode_soundly
from mmsearch.photos.given import as_images, is_lazy, lasting_copy
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import ImageSource, Turned, VideoFrame, as_image, read_photo
from mmsearch.runtime.iteration import chunks, read_ahead
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

_NO_MORE = object()


class Upload(NamedTuple):
    label: Label
    file_metadata: dict[str, Any]
    vector: np.ndarray | None = None
    fingerprint: Fingerprint | None = None  # of its bytes, if it came as bytes
    thumbnail: bytes | None = None
    problem: str | None = None  # why it cannot be read
    source: ImageSource | None = None  # kept only to be refined


def add_images(
    destination: Destination,
    images: Any,
    ids: Any,
    metadata: Any,
    thumbnails: bool,
    refine: Callable[[dict[str, ImageSource]], None] | None,
    tally: Tally,
) -> None:
    """`refine` gets each committed batch's images, by their ids."""
    # A generator is read as it goes, so that a million images need not fit in memory.
    lazy, catalog = is_lazy(images), destination.catalog
    images = images if lazy else as_images(images)
    labels, count = check_labels(
        catalog, ids, metadata, len(images) if isinstance(images, Sized) else None
    )
    remaining, encoder = iter(images), destination.load_encoder()
    taken = map(partial(_take, lazy), labels, islice(remaining, count))
    read = read_ahead(
        partial(_read, catalog, encoder, thumbnails, bool(refine)),
        taken,
        ahead=2 * encoder.batch_size,
    )
    with progress_bar("Adding", total=count, unit="photo") as bar:
        for batch in commit_batches(_encoded(encoder, read)):
            _save(destination, batch, tally)
            if refine:
                saved = zip(tally.ids[len(tally.ids) - len(batch) :], batch, strict=True)
                refine(
                    {name: each.source for name, each in saved if name and each.source is not None}
                )
            bar.update(len(batch))
    has_more = next(remaining, _NO_MORE) is not _NO_MORE
    if has_more or len(tally.ids) < (count or 0):
        raise InputError(
            f"There are {'more' if has_more else 'fewer'} images than the {count:,} ids or items "
            f"of metadata. Give one each. The first {len(tally.ids):,} images were paired in "
            "order and saved."
        )


def add_vectors(
    destination: Destination, given: Any, ids: Any, metadata: Any, tally: Tally
) -> None:
    vectors, lengths = check_vectors(given, destination.load_encoder().dimension)
    labels, _ = check_labels(destination.catalog, ids, metadata, len(vectors))
    with progress_bar("Adding", total=len(vectors), unit="vector") as bar:
        for start in range(0, len(vectors), COMMIT_PHOTOS):
            rows = slice(start, start + COMMIT_PHOTOS)
            unit = (vectors[rows] / lengths[rows, None]).astype(np.float32, copy=False)
            pairs = zip(unit, labels, strict=False)
            _save(destination, [Upload(label, {}, vector) for vector, label in pairs], tally)
            bar.update(len(unit))


def _take(lazy: bool, label: Label, image: Any) -> tuple[Upload, ImageSource]:
    """Copy what is needed of an image now. A generator may close, reuse or delete it next."""
    try:
        source = read_photo(image) if hasattr(image, "read") else as_image(image)
        own = lasting_copy(source) if lazy else source
    except PhotoError as error:
        return Upload(label, {}, problem=error.reason), b""
    return Upload(label, read_metadata(source)), own


def _read(
    catalog: Catalog,
    encoder: "ImageEncoder",
    thumbnails: bool,
    keep: bool,
    taken: tuple[Upload, ImageSource],
) -> tuple[Upload, np.ndarray | None]:
    """With its pixels, unless it is unreadable or its id has these very bytes."""
    upload, source = taken
    if upload.problem:
        return upload, None
    try:
        has_bytes = not isinstance(source, Image.Image | Turned | VideoFrame)
        content = fingerprint(source) if has_bytes else None
        vector = _stored_vector(catalog, upload.label.id, content)
        pixels = encoder.prepare(source) if vector is None else None
        thumbnail = thumbnail_jpeg(source) if thumbnails else None
    except PhotoError as error:
        return upload._replace(problem=error.reason), None
    upload = upload._replace(source=source if keep else None)
    return upload._replace(vector=vector, fingerprint=content, thumbnail=thumbnail), pixels


def _stored_vector(
    catalog: Catalog, name: str | None, content: Fingerprint | None
) -> np.ndarray | None:
    if name is None or content is None or not catalog.exists():
        return None
    vectors = photos.vector_if_same(catalog.database, name, content, catalog.revision().dimension)
    return next(iter(vectors[are_sound(vectors)]), None)


def _encoded(
    encoder: "ImageEncoder", read: Iterable[tuple[Upload, np.ndarray | None]]
) -> Iterator[list[Upload]]:
    for batch in chunks(read, encoder.batch_size):
        images = [pixels for _, pixels in batch if pixels is not None]
        vectors = iter(encode_soundly(encoder, np.stack(images)) if images else ())
        yield [
            upload if pixels is None else upload._replace(vector=next(vectors))
            for upload, pixels in batch
        ]


def _save(destination: Destination, batch: list[Upload], tally: Tally) -> None:
    readable = [upload for upload in batch if upload.problem is None]
    if readable:
        destination.open()
    names = iter(_commit(destination.catalog, readable, tally) if readable else ())
    for upload in batch:
        if upload.problem:
            tally.skipped.append((upload.label.id or len(tally.ids), upload.problem))
        tally.ids.append(None if upload.problem else next(names))


def _commit(catalog: Catalog, uploads: list[Upload], tally: Tally) -> list[str]:
    """Returns their ids."""
    with catalog.write() as writer:
        held = photos.by_id(catalog.database, filter(None, (each.label.id for each in uploads)))
        olds = [held.get(each.label.id or "") for each in uploads]
        known = photos.fingerprints(catalog.database, [old.content for old in held.values()])
        kept = [
            old.content if old and known.get(old.content, ()) == upload.fingerprint else None
            for upload, old in zip(uploads, olds, strict=True)
        ]
        new = [upload for upload, content in zip(uploads, kept, strict=True) if content is None]
        vectors: list[Any] = [each.vector for each in new]
        added = iter(writer.add_contents(vectors, [each.fingerprint for each in new]))
        saved, thumbnails = [], {}
        for upload, old, same in zip(uploads, olds, kept, strict=True):
            number, content = old.number if old else writer.new_number(), same or next(added)
            name, fields = upload.label
            if fields is None:
                own = old.user_metadata if old else {}
            else:
                own = {field: value for field, value in fields.items() if value is not None}
            name = name or writer.generated_id(number)
            saved.append(
                Photo(
                    number, name, content, State.PRESENT, None, upload.file_metadata, own
                )._replace(added=old and old.added)
            )
            if upload.thumbnail:
                thumbnails[content] = upload.thumbnail
        changed = [photo for photo, old in zip(saved, olds, strict=True) if photo != old]
        writer.save_photos(changed, Roots([]))
        writer.save_thumbnails(thumbnails)
        writer.drop_unused_contents([old.content for old in held.values()])
    unchanged = len(saved) - len(changed)
    tally.counts.update(
        {"added": len(saved) - len(held), "updated": len(held) - unchanged, "unchanged": unchanged}
    )
    return [photo.id for photo in saved]
