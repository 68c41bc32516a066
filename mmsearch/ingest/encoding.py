"""From files to vectors: the same steps on this machine and on a cluster's workers."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mmsearch.catalog.fingerprint import Fingerprint, fingerprint
from mmsearch.catalog.roots import as_path
from mmsearch.errors import PhotoError
from mmsearch.ingest.recording import Failure, Sighting, describe
from mmsearch.ingest.survey import File
from mmsearch.iteration import chunks, read_ahead

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder


def encode_files(
    encoder: "ImageEncoder", files: Iterable[File], *, in_order: bool = True
) -> Iterator[list[Sighting | Failure]]:
    """If the results are committed `in_order`, only the first of several copies gets a vector."""
    seen: set[int | Fingerprint | None] = set()
    read = read_ahead(partial(_read, encoder), files, ahead=2 * encoder.batch_size)
    for batch in chunks(read, encoder.batch_size):
        results, pixels = [result for result, _ in batch], {}
        for place, (result, image) in enumerate(batch):
            if isinstance(result, Sighting) and image is not None:
                if not (in_order and result.content in seen):
                    pixels[place] = result, image
                seen.add(result.content)
        if pixels:
            vectors = encoder.encode_pixels(np.stack([image for _, image in pixels.values()]))
            for (place, (result, _)), vector in zip(pixels.items(), vectors, strict=True):
                results[place] = result._replace(vector=vector)
        yield results


def encode_on_worker(encoder: "ImageEncoder", files: list[File]) -> list[Sighting | Failure]:
    return [result for batch in encode_files(encoder, files, in_order=False) for result in batch]


def failure(file: File, error: PhotoError) -> Failure:
    """The system's errors, such as a denied permission, may pass without the file changing."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, MemoryError) and not getattr(cause, "errno", None):
        cause = cause.__cause__
    return Failure(file, error.reason, lasting=cause is None and _is_as_found(file))


def _read(encoder: "ImageEncoder", file: File) -> tuple[Sighting | Failure, np.ndarray | None]:
    path = as_path(file.key)
    try:
        pixels = encoder.prepare(path)
        sighting = Sighting(file, fingerprint(path), metadata=describe(file))
    except PhotoError as error:
        return failure(file, error), None
    if not _is_as_found(file):  # the vector and the fingerprint could be of different versions
        return Failure(file, "it changed while it was being added. Add it again.", False), None
    return sighting, pixels


def _is_as_found(file: File) -> bool:
    with suppress(OSError):
        status = os.stat(file.key)
        return (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)
    return False
