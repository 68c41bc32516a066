"""From what was typed to what the index and the catalogue are asked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.models.scorer import Scorer
from mmsearch.search.keywords import Matches, match_keywords


@dataclass(frozen=True)
class Query:
    sentence: str | None  # None in a search by image alone, which has no biases
    vector: np.ndarray
    bias: float
    steer: np.ndarray | None  # the part of `vector` that is not the sentence's
    matches: Matches


def understand(
    view: CatalogView, scorer: Scorer, sentences: Sequence[str], steer: np.ndarray
) -> list[Query]:
    reconstruction = scorer.reconstruct(sentences)
    queries = []
    for place, sentence in enumerate(sentences):
        vector, bias = reconstruction.vectors[place], float(reconstruction.bias[place])
        scale = float(np.linalg.norm(vector))
        matches = match_keywords(view, sentence, scale)
        own = scale * steer if steer.any() else None
        queries.append(Query(sentence, vector + scale * steer, bias, own, matches))
    return queries
