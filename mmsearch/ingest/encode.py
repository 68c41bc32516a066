"""Encode: read each file's metadata, and its pixels if the catalogue has no vector for them."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint, fingerprint, quick_hash
from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import as_path, name_of
from mmsearch.errors import PhotoError
from mmsearch.ingest.batches import commit_batches
from mmsearch.ingest.changes import Batch, Change, Failure
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.moments import encode_moments
from mmsearch.ingest.vectors import Unsound, encode_soundly
from mmsearch.photos.finding.files import PhotoFile
from mmsearch.photos.formats import is_video
from mmsearch.photos.metadata.merge import METADATA_VERSION, read_metadata
from mmsearch.photos.source import as_shown, may_pass
from mmsearch.runtime.iteration import chunks, read_ahead
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

TURN = "sidecar_turn"
CHANGED = "it changed while it was being added. Add it again."


def encode(
    destination: Destination, matched: Iterable[Batch], unsound: Unsound, cluster: str | None
) -> Generator[Batch, None, None]:
    """Batches that are ready to commit: first all that needs no model, and then the rest."""
    database, waiting = destination.catalog.database, list[Change]()
    yield from commit_batches(_described(database, each, unsound, waiting) for each in matched)
    with (
        progress_bar("Adding", total=len(waiting), unit="photo") as bar,
        closing(encode_changes(destination, waiting, cluster)) as results,
    ):
        for batch in commit_batches(results):
            yield batch
            bar.update(len(batch))


def encode_changes(
    destination: Destination, changes: list[Change], cluster: str | None
) -> Generator[Batch, None, None]:
    # Files that stay unreadable are tried at every refresh, and should not cost loading the model.
    for start, change in enumerate(changes):
        try:
            quick_hash(as_path(change.file.path))
        except PhotoError as error:
            yield [_failure(change, error)]
            continue
        encoder, rest = destination.load_encoder(), changes[start:]
        if cluster is None:
            yield from encode_files(encoder, rest)
        else:
            from mmsearch.ingest.cluster import map_on_cluster

            results = map_on_cluster(
                encode_on_worker,
                rest,
                encoder=encoder.name,
                identity=encoder.identity,
                address=cluster,
            )
            yield from ([result] for result in results)
        return


def encode_files(
    encoder: "ImageEncoder", changes: Sequence[Change], *, in_order: bool = True
) -> Iterator[Batch]:
    """If the results are committed `in_order`, only the first of several copies gets a vector."""
    seen: set[Fingerprint | None] = set()
    stills = (change for change in changes if not is_video(change.file.path))
    read = read_ahead(partial(_read, encoder), stills, ahead=2 * encoder.batch_size)
    for batch in chunks(read, encoder.batch_size):
        results: Batch = [result for result, _ in batch]
        pixels = {}
        for place, (result, image) in enumerate(batch):
            if isinstance(result, Change) and image is not None:
                if not (in_order and result.fingerprint in seen):
                    pixels[place] = result, image
                seen.add(result.fingerprint)
        if pixels:
            vectors = encode_soundly(encoder, np.stack([image for _, image in pixels.values()]))
            for (place, (result, _)), vector in zip(pixels.items(), vectors, strict=True):
                results[place] = result._replace(vector=vector)
        yield results
    for change in changes:
        if is_video(change.file.path):
            yield [_encode_video(encoder, change, seen if in_order else set())]


def encode_on_worker(encoder: "ImageEncoder", changes: list[Change]) -> Batch:
    return [result for batch in encode_files(encoder, changes, in_order=False) for result in batch]


def _described(database: Database, batch: Batch, unsound: Unsound, waiting: list[Change]) -> Batch:
    """The batch with each file's metadata. A file that needs encoding goes to `waiting`."""
    ready: Batch = [each for each in batch if not isinstance(each, Change)]
    changes = [each for each in batch if isinstance(each, Change)]
    waiting += [change for change in changes if change.fingerprint is None]
    known = [(change, change.fingerprint) for change in changes if change.fingerprint]
    held = photos.by_number(database, [change.photo for change, _ in known if change.photo])
    contents = photos.contents_like(database, {each.quick_hash for _, each in known})
    usable = {each for number, each in contents.items() if number not in unsound.contents}
    for change, content in known:
        old = held.get(change.photo or 0)
        own = contents.get(old.content) if old else None
        is_own = own is not None and own.turned(None) == content
        metadata = _metadata(change.file, old if is_own else None)
        shown = own if metadata is None else content.turned(metadata.get(TURN))
        if shown in usable:
            ready.append(change._replace(fingerprint=shown, metadata=metadata))
            continue
        waiting.append(change)
        if is_own:  # a swap is committed whole, and cannot wait for the model
            ready.append(change._replace(fingerprint=own, is_final=False))
    return ready


def _metadata(file: PhotoFile, same: Photo | None) -> dict[str, Any] | None:
    """`same` has these very bytes. None if the file cannot be read now, and `same` was."""
    if same is None or same.file is None:
        return _read_metadata(file)
    old, twin = same.file, file.raw_twin and name_of(file.raw_twin)
    before = (name_of(old.path), old.sidecar, old.raw_twin)  # a name may hold a date
    now = (name_of(file.path), file.sidecar_stamp, twin)
    # A video's digest is of samples, which an edit of its tags may miss.
    if before == now and not same.is_video and old.metadata_version >= METADATA_VERSION:
        return same.file_metadata
    metadata = _read_metadata(file)
    return None if "width" in same.file_metadata.keys() - metadata.keys() else metadata


def _read_metadata(file: PhotoFile) -> dict[str, Any]:
    twin = as_path(file.raw_twin) if file.raw_twin else None
    return read_metadata(as_path(file.path), *map(as_path, file.sidecars), raw_twin=twin)


def _read(encoder: "ImageEncoder", change: Change) -> tuple[Change | Failure, np.ndarray | None]:
    path, metadata = as_path(change.file.path), _read_metadata(change.file)
    try:
        pixels = encoder.prepare(as_shown(path, metadata))
        content = fingerprint(path).turned(metadata.get(TURN))
    except PhotoError as error:
        return _failure(change, error), None
    if not _is_as_found(change.file):  # the vector and the fingerprint could be of two versions
        return Failure(change, CHANGED, False), None
    return change._replace(fingerprint=content, metadata=metadata), pixels


def _encode_video(
    encoder: "ImageEncoder", change: Change, seen: set[Fingerprint | None]
) -> Change | Failure:
    path = as_path(change.file.path)
    try:
        content = fingerprint(path)
        moments = [] if content in seen else encode_moments(encoder, path)
    except PhotoError as error:
        return _failure(change, error)
    metadata, vector = _read_metadata(change.file), moments[0][1] if moments else None
    if not _is_as_found(change.file):
        return Failure(change, CHANGED, False)
    seen.add(content)
    return change._replace(fingerprint=content, metadata=metadata, vector=vector, moments=moments)


def _failure(change: Change, error: PhotoError) -> Failure:
    return Failure(change, error.reason, lasting=not may_pass(error) and _is_as_found(change.file))


def _is_as_found(file: PhotoFile) -> bool:
    with suppress(OSError):
        status = os.stat(file.path)
        return (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)
    return False
