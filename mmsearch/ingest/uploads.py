"""Add photos that have no file behind them: images and vectors."""

from collections.abc import Iterable, Iterator, Sized
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmsearch.arguments import as_list
from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.errors import InputError, PhotoError
from mmsearch.ingest.batches import COMMIT_PHOTOS, commit_batches
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.report import Tally
from mmsearch.iteration import chunks, read_ahead
from mmsearch.photos.metadata import read_metadata
from mmsearch.photos.source import read_photo
from mmsearch.progress import progress_bar
from mmsearch.search.ids import check_new_ids

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder


class Upload(NamedTuple):
    id: str | None
    user_metadata: dict[str, Any] | None
    vector: np.ndarray | None  # None for an image that cannot be read
    file_metadata: dict[str, Any]


Label = tuple[str | None, dict[str, Any] | None]


def add_images(
    destination: Destination, images: Any, ids: Any, metadata: Any, tally: Tally
) -> None:
    # A generator is read as it goes, so that a million images need not fit in memory.
    if not isinstance(images, Iterator) or hasattr(images, "read"):
        images = as_list(images)
    count = len(images) if isinstance(images, Sized) else None
    labels = _labels(destination.catalog, ids, metadata, count)
    with progress_bar("Adding", total=count, unit="photo") as bar:
        for batch in commit_batches(_encoded(destination.load_encoder(), images, labels, tally)):
            _save(destination, batch, tally)
            bar.update(len(batch))


def add_vectors(
    destination: Destination, given: Any, ids: Any, metadata: Any, tally: Tally
) -> None:
    vectors, lengths = _check_vectors(given, destination.load_encoder().dimension)
    labels = _labels(destination.catalog, ids, metadata, len(vectors))
    with progress_bar("Adding", total=len(vectors), unit="vector") as bar:
        for start in range(0, len(vectors), COMMIT_PHOTOS):
            rows = slice(start, start + COMMIT_PHOTOS)
            unit = (vectors[rows] / lengths[rows, None]).astype(np.float32, copy=False)
            pairs = zip(unit, labels, strict=False)
            _save(destination, [Upload(*label, vector, {}) for vector, label in pairs], tally)
            bar.update(len(unit))


def _check_vectors(given: Any, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    advice = f"Pass an array of [photos, {dimension}] from this model's encode_images."
    try:
        vectors = np.asarray(given.detach().float().cpu() if hasattr(given, "detach") else given)
    except (ValueError, TypeError):
        raise InputError(f"The vectors do not make an array. {advice}") from None
    vectors = vectors.reshape(-1, dimension) if vectors.shape in ((0,), (dimension,)) else vectors
    if vectors.dtype.kind not in "fiu" or vectors.shape[1:] != (dimension,):
        raise InputError(f"The vectors are {vectors.dtype} of shape {vectors.shape}. {advice}")
    lengths = np.empty(len(vectors), np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, len(vectors), COMMIT_PHOTOS):
            rows = vectors[start : start + COMMIT_PHOTOS].astype(np.float32, copy=False)
            lengths[start : start + len(rows)] = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise InputError(f"Vector {bad[0]} has NaN or infinity in it, or is all zeros. {advice}")
    return vectors, lengths


def _labels(catalog: Catalog, ids: Any, metadata: Any, count: int | None) -> Iterator[Label]:
    """Each photo's id and metadata, all checked before the first is written."""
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
    return zip(each_id, lists.get("metadata", repeat(shared)), strict=False)


def _check_not_reserved(catalog: Catalog, ids: list[str]) -> None:
    """An id that the collection generates may be given only to replace an image or vector."""
    prefix = catalog.revision().id_prefix
    generated = [each for each in ids if each.startswith(prefix) and each[len(prefix) :].isdigit()]
    held = photos.by_id(catalog.database, generated)
    for each in generated:
        if each not in held or held[each].file is not None:
            raise InputError(
                f"The id {each!r} is one that the collection keeps for a file or for a later "
                "photo. Choose another id; a file is refreshed by add()."
            )


def _encoded(
    encoder: "ImageEncoder", images: Iterable[Any], labels: Iterator[Label], tally: Tally
) -> Iterator[list[Upload]]:
    def read(image: Any) -> tuple[np.ndarray, dict[str, Any]] | PhotoError:
        try:
            source = read_photo(image) if hasattr(image, "read") else image
            return encoder.prepare(source), read_metadata(source)
        except PhotoError as error:
            return error

    results = read_ahead(read, images, ahead=2 * encoder.batch_size)
    for batch in chunks(enumerate(results), encoder.batch_size):
        pixels = [result[0] for _, result in batch if not isinstance(result, PhotoError)]
        vectors = iter(encoder.encode_pixels(np.stack(pixels)) if pixels else ())
        uploads = []
        for position, result in batch:
            if (label := next(labels, None)) is None:
                raise InputError("There are more images than ids or metadata. Give one each.")
            if isinstance(result, PhotoError):
                tally.skipped.append((label[0] or position, result.reason))
                uploads.append(Upload(*label, None, {}))
            else:
                uploads.append(Upload(*label, next(vectors), result[1]))
        yield uploads


def _save(destination: Destination, batch: list[Upload], tally: Tally) -> None:
    readable = [(upload, upload.vector) for upload in batch if upload.vector is not None]
    saved: list[Photo] = []
    held: dict[str, Photo] = {}
    if readable:
        destination.open()
        catalog = destination.catalog
        with catalog.write() as writer:
            held = photos.by_id(catalog.database, [each.id for each, _ in readable if each.id])
            contents = writer.add_contents(
                [vector for _, vector in readable], [None] * len(readable)
            )
            for (upload, _), content in zip(readable, contents, strict=True):
                old = held.get(upload.id or "")
                number = old.number if old else writer.new_number()
                if upload.user_metadata is None:
                    own = old.user_metadata if old else {}
                else:
                    own = {k: v for k, v in upload.user_metadata.items() if v is not None}
                name = upload.id or writer.generated_id(number)
                described = upload.file_metadata
                saved.append(Photo(number, name, content, State.PRESENT, None, described, own))
            writer.save_photos(saved, Roots([]))
            writer.drop_unused_contents([old.content for old in held.values()])
    names = (photo.id for photo in saved)
    tally.ids += [None if upload.vector is None else next(names) for upload in batch]
    tally.counts.update({"added": len(saved) - len(held), "updated": len(held)})
