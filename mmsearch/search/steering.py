"""Example photos, as a vector that is added to the query's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsearch.catalog import parts, photos, regions
from mmsearch.catalog.view import CatalogView
from mmsearch.encoders.given_vectors import check_vectors
from mmsearch.errors import InputError
from mmsearch.index.part_ids import part_id
from mmsearch.index.regions import RegionQueries
from mmsearch.results.hits import Hit
from mmsearch.results.stored import vectors_of

if TYPE_CHECKING:
    from mmsearch.models.scorer import Scorer

# Cosines between photos spread about three times as far as those between a sentence and photos.
IMAGE_WEIGHT = 0.35
UNLIKE_WEIGHT = 0.5  # bad examples resemble the good ones, so more would take away too much
LEAST_CONFIDENCE = 0.1  # under it, a hit's box probably lies on something else


@dataclass(frozen=True)
class Examples:
    """Each vector is zeros where there is nothing to add."""

    plain: np.ndarray  # the good ones' mean, whose cosine is the visual score of a search by image
    alone: np.ndarray  # to add to that
    beside_words: np.ndarray  # to add to a sentence's vector of unit length
    regions: RegionQueries | None  # for the things in the good hits' boxes


def examples_of(
    view: CatalogView,
    scorer: "Scorer",
    image: Any = None,
    like: Sequence[Hit | str] = (),
    unlike: Sequence[Hit | str] = (),
    vector: Any = None,
) -> Examples:
    dimension = scorer.encoder.dimension
    good, bad = (list(vectors_of(view.database, dimension, each)) for each in (like, unlike))
    if isinstance(image, Hit):
        good += list(vectors_of(view.database, dimension, [image]))
    elif image is not None:
        good += list(scorer.encoder.encode_images([image]))
    good += [] if vector is None else [_given_vector(vector, dimension)]

    def mean(vectors: list[np.ndarray], centre: Any = 0) -> np.ndarray:
        total = np.sum([each - centre for each in vectors] or np.zeros((1, dimension)), axis=0)
        return (total / max(float(np.linalg.norm(total)), 1e-12)).astype(np.float32)

    # What all photos share says nothing of these. One example alone still ranks by its cosine.
    centre = 0 if scorer.photo_centre is None else scorer.photo_centre
    plain, centred = mean(good), mean(good, centre) - UNLIKE_WEIGHT * mean(bad, centre)
    alone, in_boxes = centred if len(good + bad) > 1 else plain, None
    things = [_thing_in(view, scorer, hit) for hit in like]
    if any(things) and all(isinstance(hit, Hit) and hit.box for hit in like):
        vectors, queries = zip(*filter(None, things), strict=True)
        alone = mean([*vectors]) - UNLIKE_WEIGHT * mean(bad, centre)
        in_boxes = replace(queries[0], vectors=np.mean([each.vectors for each in queries], axis=0))
    return Examples(plain, alone - plain, IMAGE_WEIGHT * centred, in_boxes)


def _thing_in(
    view: CatalogView, scorer: "Scorer", hit: Hit | str
) -> tuple[np.ndarray, RegionQueries] | None:
    if not isinstance(hit, Hit) or hit.box is None:
        return None
    if hit.confidence is not None and hit.confidence < LEAST_CONFIDENCE:
        return None
    rows = regions_of(view, hit)
    return None if rows is None else scorer.region_in(rows[0], hit.box)


def regions_of(view: CatalogView, hit: Hit) -> np.ndarray | None:
    rows = regions.of_ids(view.database, moment_of(view, hit))[1]
    return rows if len(rows) else None


def moment_of(view: CatalogView, hit: Hit) -> np.ndarray:
    """The index's id of a hit, or of a video's hit's moment. Empty if it has gone."""
    held = photos.by_id(view.database, [hit.id]).values()
    times = next(iter(parts.times(view.database, held).values()), {})
    place = next((place for place in times if times[place] == hit.seconds), 0)
    return np.array([part_id(photo.number, place) for photo in held], np.int64)


def _given_vector(given: Any, dimension: int) -> np.ndarray:
    vectors, lengths = check_vectors(given, dimension)
    if len(vectors) != 1:
        raise InputError(f"vector= takes one vector, not {len(vectors)}. Search for each in turn.")
    return vectors[0].astype(np.float32) / lengths[0]
