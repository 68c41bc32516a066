"""Example photos and what to avoid, as a vector that is added to the query's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from mmsearch.catalog import parts, photos
from mmsearch.catalog.view import CatalogView
from mmsearch.encoders.given_vectors import check_vectors
from mmsearch.errors import InputError
from mmsearch.index.part_ids import part_id
from mmsearch.results.hits import Hit
from mmsearch.results.ids import check_id

if TYPE_CHECKING:
    from mmsearch.models.scorer import Scorer

# Cosines between photos spread about three times as far as those between a sentence and photos.
IMAGE_WEIGHT = 0.35
UNLIKE_WEIGHT = 0.5  # bad examples resemble the good ones, so more would take away too much
WITHOUT_WEIGHT = 0.9
NEUTRAL = "a photo"  # what every sentence shares, and `without=` must not take away

_neutrals: "WeakKeyDictionary[Scorer, np.ndarray]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Examples:
    """Each is zeros where there are none."""

    towards: np.ndarray
    away: np.ndarray


def examples_of(
    view: CatalogView,
    scorer: "Scorer",
    image: Any = None,
    like: Sequence[Hit | str] = (),
    unlike: Sequence[Hit | str] = (),
    vector: Any = None,
) -> Examples:
    def mean(vectors: list[np.ndarray]) -> np.ndarray:
        if len(vectors) < 2:
            return vectors[0] if vectors else np.zeros(scorer.encoder.dimension, np.float32)
        return _unit(np.mean(vectors, axis=0))

    good = [stored_vector(view, hit) for hit in like]
    good += [] if image is None else [image_vector(view, scorer, image)]
    good += [] if vector is None else [_given_vector(vector, scorer.encoder.dimension)]
    return Examples(mean(good), -UNLIKE_WEIGHT * mean([stored_vector(view, hit) for hit in unlike]))


def away_from(scorer: "Scorer", unwanted: Sequence[np.ndarray]) -> np.ndarray:
    """What to add to a sentence's vector of unit length, given the unwanted things' vectors."""
    if not unwanted:
        return np.zeros(scorer.encoder.dimension, np.float32)
    if scorer not in _neutrals:
        _neutrals[scorer] = _unit(scorer.reconstruct([NEUTRAL]).vectors[0])
    return WITHOUT_WEIGHT * np.sum([_neutrals[scorer] - _unit(each) for each in unwanted], axis=0)


def image_vector(view: CatalogView, scorer: "Scorer", image: Any) -> np.ndarray:
    if isinstance(image, Hit):
        return stored_vector(view, image)
    return scorer.encoder.encode_images([image])[0]


def stored_vector(view: CatalogView, hit: Any) -> np.ndarray:
    """The vector of a hit, or of an id. For a video, that of the hit's moment, or of its first."""
    name, database, dimension = check_id(hit), view.database, view.revision.dimension
    held = list(photos.by_id(database, [name]).values())
    _, vectors = photos.vectors(database, [photo.number for photo in held], dimension)
    for number, times in parts.times(database, held).items():
        for place, seconds in times.items():
            if place and seconds == getattr(hit, "seconds", None):
                ids = np.array([part_id(number, place)])
                _, vectors = parts.further_vectors(database, ids, dimension)
    if not len(vectors):
        raise InputError(
            f"No photo here has the id {name!r}. Pass a hit or its id; "
            "to search with a file, use image=."
        )
    return vectors[0]


def _given_vector(given: Any, dimension: int) -> np.ndarray:
    vectors, lengths = check_vectors(given, dimension)
    if len(vectors) != 1:
        raise InputError(f"vector= takes one vector, not {len(vectors)}. Search for each in turn.")
    return vectors[0].astype(np.float32) / lengths[0]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)
