"""The terms of a score that cost little, and the confidence, for any photos."""

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.index.nearest import Nearest
from mmsearch.index.part_ids import photo_of
from mmsearch.models.terms import STEERING, VISUAL, WORDS
from mmsearch.ranking.ranking import Ranking, missing, unranked
from mmsearch.ranking.rerank import VectorsOf
from mmsearch.ranking.words import lift
from mmsearch.search.query import Query

# The chance of meeting a condition, if only its folder or texts say so, and if nothing does.
LIKELY, UNMET = 0.9, 0.1


def scored(query: Query, found: Nearest, vectors_of: VectorsOf) -> Ranking:
    """In the order given. `found` has the index's scores for `query.vector`."""
    terms = {VISUAL: found.scores + np.float32(query.wanted.bias)}
    if query.steer is not None:
        terms[STEERING] = np.einsum("pf,f->p", vectors_of(found.ids), query.steer)
        terms[VISUAL] -= terms[STEERING]
    if query.matches:
        terms[WORDS] = missing(len(found.ids))
    for match in query.matches:
        if (has := among(photo_of(found.ids), match.numbers)).any():
            visual = terms[VISUAL][has]
            is_spoilt = _free_of_unwanted(query, found.ids[has], visual, vectors_of) < 0.5
            terms[WORDS][has] = lift(match, query.levels, visual, is_spoilt)
    return unranked(found.ids, terms)


def confidence_of(query: Query, ranking: Ranking, vectors_of: VectorsOf) -> np.ndarray:
    """That each photo answers the whole query. NaN if the model is not calibrated."""
    ids, visual = ranking.ids, ranking.visual_score
    if query.wanted.confidence is None:
        return missing(len(ids))
    chance, numbers = _free_of_unwanted(query, ids, visual, vectors_of), photo_of(ids)
    if query.reading.asks_pixels:
        chance *= query.wanted.confidence.of(visual)
    for condition in query.reading.conditions:
        if condition.is_binding:
            unsure = np.where(among(numbers, condition.likely), LIKELY, UNMET)
            chance *= np.where(among(numbers, condition.sure), 1, unsure)
    for match in query.matches:
        chance = np.maximum(chance, match.confidence * among(numbers, match.numbers))
    return chance


def _free_of_unwanted(
    query: Query, ids: np.ndarray, visual: np.ndarray, vectors_of: VectorsOf
) -> np.ndarray:
    chance, wanted = np.ones(len(ids)), query.wanted
    for thing in query.unwanted:
        if thing.confidence is not None:
            # From the wanted score, which already has the photo's costly bias.
            difference = vectors_of(ids) @ (thing.vector - wanted.vector) + thing.bias - wanted.bias
            chance *= 1 - thing.confidence.of(visual + difference)
    return chance
