"""Add what has no file behind it: images, vectors, and sentences for photos to search."""

import re
from collections.abc import Callable, Collection, Iterator, Sized
from functools import partial
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from mmsearch.catalog import photos, regions, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import Fingerprint, fingerprint
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.display.thumbnails import thumbnail_jpeg
from mmsearch.encoders.given_vectors import check_vectors
from mmsearch.errors import InputError, PhotoError
from mmsearch.index.regions import has_regions
from mmsearch.ingest.destination import COMMIT_PHOTOS, Destination, commit_batches
from mmsearch.ingest.encode import Picture, are_sound, encode_soundly, read_in_batches
from mmsearch.ingest.report import Tally
from mmsearch.photos.given import as_images, is_lazy, lasting_copy
from mmsearch.photos.metadata.merge import read_metadata
from mmsearch.photos.source import ImageSource, Turned, VideoFrame, as_image, read_photo
from mmsearch.ranking.sources import SENTENCES_A_COMMIT, sentence_vectors
from mmsearch.results.ids import check_new_ids
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder
    from mmsearch.models.scorer import Scorer

_NO_MORE = object()


class Label(NamedTuple):
    id: str | None
    fields: dict[str, Any] | None  # None keeps those of a known id


class Upload(NamedTuple):
    label: Label
    file_metadata: dict[str, Any]
    picture: Picture | None = None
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
    labels, count = _check_labels(
        catalog, ids, metadata, len(images) if isinstance(images, Sized) else None
    )
    remaining, encoder = iter(images), destination.load_encoder()
    taken = map(partial(_take, lazy), labels, islice(remaining, count))
    read = partial(_read, catalog, encoder, thumbnails, bool(refine))
    encoded = (_encoded(encoder, each) for each in read_in_batches(encoder, read, taken))
    with progress_bar("Adding", total=count, unit="photo") as bar:
        for batch in commit_batches(encoded):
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
    labels, _ = _check_labels(destination.catalog, ids, metadata, len(vectors))
    with progress_bar("Adding", total=len(vectors), unit="vector") as bar:
        for start in range(0, len(vectors), COMMIT_PHOTOS):
            rows = slice(start, start + COMMIT_PHOTOS)
            unit = (vectors[rows] / lengths[rows, None]).astype(np.float32, copy=False)
            pairs = zip(map(Picture, unit), labels, strict=False)
            _save(destination, [Upload(label, {}, picture) for picture, label in pairs], tally)
            bar.update(len(unit))


def add_sentences(destination: Destination, scorer: "Scorer", texts: list[str]) -> int:
    catalog = destination.catalog
    held = sentences.numbers_of(catalog.database, texts) if catalog.exists() else {}
    new = [text for text in dict.fromkeys(texts) if text not in held]
    added = 0
    with progress_bar("Adding", total=len(new), unit="sentence") as bar:
        for batch in chunks(new, SENTENCES_A_COMMIT):
            vectors = sentence_vectors(scorer, batch)
            destination.open()
            with catalog.write() as writer:
                held = sentences.numbers_of(catalog.database, batch)  # by another writer, meanwhile
                places = [place for place, text in enumerate(batch) if text not in held]
                writer.add_sentences([batch[p] for p in places], scorer.id, vectors[places])
            added += len(places)
            bar.update(len(batch))
    return added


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
        picture = _stored(catalog, upload.label.id, content)
        pixels = encoder.prepare(source) if picture is None else None
        thumbnail = thumbnail_jpeg(source) if thumbnails else None
    except PhotoError as error:
        return upload._replace(problem=error.reason), None
    upload = upload._replace(source=source if keep else None)
    return upload._replace(picture=picture, fingerprint=content, thumbnail=thumbnail), pixels


def _stored(catalog: Catalog, name: str | None, content: Fingerprint | None) -> Picture | None:
    """What the id has of these bytes, if nothing of it is damaged or lacking."""
    if name is None or content is None or not catalog.exists():
        return None
    database, revision = catalog.database, catalog.revision()
    vectors = photos.vector_if_same(database, name, content, revision.dimension)
    numbers = np.array([*photos.numbers_of(database, [name]).values()], np.int64)
    if has_regions(revision.encoder_identity) and not len(regions.of_ids(database, numbers)[0]):
        return None
    return next(map(Picture, vectors[are_sound(vectors)]), None)


def _encoded(encoder: "ImageEncoder", read: list[tuple[Upload, np.ndarray | None]]) -> list[Upload]:
    made = iter(encode_soundly(encoder, [pixels for _, pixels in read if pixels is not None]))
    return [each if pixels is None else each._replace(picture=next(made)) for each, pixels in read]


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
        kept = _sound_contents(catalog, held.values())
        new = [each for each in uploads if (each.label.id, each.fingerprint) not in kept]
        vectors: list[Any] = [each.picture and each.picture.vector for each in new]
        added = iter(writer.add_contents(vectors, [each.fingerprint for each in new]))
        saved, thumbnails, rows = [], {}, {}
        for (name, fields), metadata, picture, known, thumbnail, *_ in uploads:
            content, old = kept.get((name, known)) or next(added), held.get(name or "")
            if fields is None:
                fields = old.user_metadata if old else {}
            own = {field: value for field, value in fields.items() if value is not None}
            number, when = (old.number, old.added) if old else (writer.new_number(), None)
            name = name or writer.generated_id(number)
            saved.append(Photo(number, name, content, State.PRESENT, None, metadata, own, when))
            if thumbnail:
                thumbnails[content] = thumbnail
            if picture and picture.regions:
                rows[content, 0] = picture.regions
        changed = [photo for photo in saved if photo != held.get(photo.id)]
        writer.save_photos(changed, Roots([]))
        writer.save_thumbnails(thumbnails)
        writer.save_regions(rows)
    unchanged = len(saved) - len(changed)
    tally.counts.update(
        {"added": len(saved) - len(held), "updated": len(held) - unchanged, "unchanged": unchanged}
    )
    return [photo.id for photo in saved]


def _sound_contents(catalog: Catalog, held: Collection[Photo]) -> dict[tuple[Any, Any], int]:
    """By id and fingerprint. The same bytes keep their content, unless its vector is damaged."""
    database, dimension = catalog.database, catalog.revision().dimension
    known = photos.fingerprints(database, [photo.content for photo in held])
    by_number = {photo.number: photo for photo in held if photo.content in known}
    numbers, vectors = photos.vectors(database, by_number, dimension)
    sound = map(by_number.__getitem__, numbers[are_sound(vectors)].tolist())
    return {(photo.id, known[photo.content]): photo.content for photo in sound}


def _check_labels(
    catalog: Catalog, ids: Any, metadata: Any, count: int | None
) -> tuple[Iterator[Label], int | None]:
    """Each photo's id and fields. And how many photos there must be, if anything says so."""
    lists: dict[str, list[Any]] = {}
    shared = check_metadata(metadata) if is_one_row(metadata) else None
    if ids is not None:
        lists["ids"] = check_new_ids(ids)
    if metadata is not None and shared is None:
        lists["metadata"] = check_rows(metadata)
    for name, items in lists.items():
        count = len(items) if count is None else count
        if len(items) != count:
            raise InputError(f"{name}= has {len(items)} items for {count} photos. Give one each.")
    if ids is not None and catalog.exists():
        _check_not_reserved(catalog, lists["ids"])
    each_id = lists.get("ids", repeat(None))
    return map(Label, each_id, lists.get("metadata", repeat(shared))), count


def _check_not_reserved(catalog: Catalog, ids: list[str]) -> None:
    """An id that the collection generates may be given only to replace an image or vector."""
    form = re.compile(re.escape(catalog.revision().id_prefix) + r"\d+(-[0-9a-f]{8})?")
    generated = list(filter(form.fullmatch, ids))
    held = photos.by_id(catalog.database, generated)
    for each in generated:
        if each not in held or held[each].file is not None:
            raise InputError(
                f"The id {each!r} is one that the collection keeps for a file or for a later "
                "photo. Choose another id; a file is refreshed by add()."
            )
