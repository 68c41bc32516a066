"""Photos with their captions."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmsearch.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Sentence `i` describes `images[image_index[i]]`.

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> data.images[data.image_index[0]], data.sentences[0]
    """

    images: list[Path]
    sentences: list[str]
    image_index: np.ndarray

    def __repr__(self) -> str:
        return f"<mmsearch.Dataset of {len(self.images)} images, {len(self.sentences)} sentences>"


def with_images(data: Dataset, numbers: np.ndarray) -> Dataset:
    """Those photos, in that order, with their sentences."""
    renumbered = np.full(len(data.images), -1)
    renumbered[numbers] = np.arange(len(numbers))
    kept = np.flatnonzero(renumbered[data.image_index] >= 0)
    return Dataset(
        [data.images[number] for number in numbers],
        [data.sentences[number] for number in kept],
        renumbered[data.image_index[kept]],
    )


def first_sentences(data: Dataset) -> np.ndarray:
    """The number of each photo's first sentence."""
    return np.unique(data.image_index, return_index=True)[1]


def sentences_by_image(data: Dataset) -> list[list[str]]:
    groups: list[list[str]] = [[] for _ in data.images]
    for sentence, image in zip(data.sentences, data.image_index, strict=True):
        groups[image].append(sentence)
    return groups


def check_dataset(data: object) -> Dataset:
    """Any object with a Dataset's three fields, such as a subset that a user has made."""
    try:
        images, sentences = list(map(Path, data.images)), list(data.sentences)  # type: ignore[attr-defined]
        index = np.asarray(data.image_index)  # type: ignore[attr-defined]
    except (AttributeError, TypeError):
        raise InputError(
            "data must come from mmsearch.load_dataset(folder), or be a DataFrame of image and "
            f"caption, not a {type(data).__name__}."
        ) from None
    covered = np.array_equal(np.unique(index), np.arange(len(images)))
    if not (images and covered and index.shape == (len(sentences),) and index.dtype.kind in "iu"):
        raise InputError(
            "data.image_index must give the number of each sentence's image, "
            "and every image needs a sentence. Load the data again with mmsearch.load_dataset."
        )
    return Dataset(images, sentences, index)


def digest(*splits: Dataset) -> str:
    """Of names and captions, so that a data set may move between a run and its resume."""
    content = [([p.name for p in s.images], s.sentences, s.image_index.tolist()) for s in splits]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
