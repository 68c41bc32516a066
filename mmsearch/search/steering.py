"""Example photos and what to avoid, as a vector that is added to the query's own."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.search.hits import Hit
from mmsearch.search.ids import check_id

if TYPE_CHECKING:
    from mmsearch.models.scorer import Scorer

# Cosines between photos spread about three times as far as those between a sentence and photos.
IMAGE_WEIGHT = 0.35
WITHOUT_WEIGHT = 1.0
NEUTRAL = "a photo"  # what every sentence shares, and `without=` must not take away


def image_vector(view: CatalogView, scorer: "Scorer", image: Any, like: Any) -> np.ndarray | None:
    if like is not None or isinstance(image, Hit):
        return stored_vector(view, image if like is None else like)
    return None if image is None else scorer.encoder.encode_images([image])[0]


def stored_vector(view: CatalogView, hit: Any) -> np.ndarray:
    """The vector of a hit, or of an id."""
    name = check_id(hit)
    numbers = [photo.number for photo in photos.by_id(view.database, [name]).values()]
    _, vectors = photos.vectors(view.database, numbers, view.revision.dimension)
    if not len(vectors):
        raise InputError(
            f"No photo here has the id {name!r}. Pass a hit or its id; "
            "to search with a file, use image=."
        )
    return vectors[0]


def steering(scorer: "Scorer", image: np.ndarray | None, without: list[str]) -> np.ndarray:
    """What to add to a sentence's vector of unit length."""
    steer = np.zeros(scorer.encoder.dimension, np.float32)
    if image is not None:
        steer += IMAGE_WEIGHT * image
    if without:
        vectors = scorer.reconstruct([NEUTRAL, *without]).vectors
        neutral, *unwanted = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        steer -= WITHOUT_WEIGHT * sum(each - neutral for each in unwanted)
    return steer
