"""Only vectors of unit length are stored. Those of damaged weights are zeros, or not numbers."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import read_roots
from mmsearch.catalog.writer import NUMBER
from mmsearch.errors import ModelError
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

TOLERANCE = 0.02  # of the length, which half precision rounds
NO_FILE = "its stored vector is damaged, and it has no file. Add its image again under this id."


@dataclass(frozen=True)
class Unsound:
    """Vectors that an earlier release stored although they are not of unit length."""

    contents: frozenset[int] = frozenset()
    photos: frozenset[int] = frozenset()
    files: list[bytes] = field(default_factory=list)  # to be encoded again
    without_file: list[str] = field(default_factory=list)  # ids, which can only be reported


def are_sound(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return abs(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) - 1) <= TOLERANCE


def encode_soundly(encoder: "ImageEncoder", pixels: np.ndarray) -> np.ndarray:
    vectors = encoder.encode_pixels(pixels)
    if not are_sound(vectors).all():
        raise ModelError(
            f"The encoder {encoder.name} gave a vector that is not finite and of unit length, and "
            "it was not stored. Its weights may be damaged: delete them, so that they are "
            "downloaded again. Or try MMSEARCH_PRECISION=fp32, or device='cpu'."
        )
    return vectors


def find_unsound(catalog: Catalog) -> Unsound:
    """The vectors are read only the first time. What is found is remembered until it is mended."""
    stored = catalog.revision().unsound_contents
    numbers = _search(catalog) if stored is None else np.frombuffer(stored, NUMBER).tolist()
    holders = photos.by_content(catalog.database, numbers)
    contents = frozenset(photo.content for photo in holders)
    if stored is None or len(contents) < len(numbers):
        with catalog.write() as writer:
            writer.drop_unused_contents(numbers)
            writer.set_unsound_contents(np.array(sorted(contents), NUMBER).tobytes())
    unsound = Unsound(contents, frozenset(photo.number for photo in holders))
    roots = read_roots(catalog.database)
    for photo in holders:
        if photo.file is None:
            unsound.without_file.append(photo.id)
        elif photo.state == State.PRESENT and roots[photo.file.root].here:
            unsound.files.extend(filter(os.path.isfile, [roots.key_of(photo.file)]))
    return unsound


def _search(catalog: Catalog) -> list[int]:
    found: list[int] = []
    with progress_bar("Checking", total=None, unit="vector") as bar:
        for numbers, vectors in photos.all_vectors(catalog.database, catalog.revision().dimension):
            found += numbers[~are_sound(vectors)].tolist()
            bar.update(len(numbers))
    return found
