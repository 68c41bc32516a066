"""One photo's score for one query, term by term."""

from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.display.explanation import Explanation
from mmsearch.index.nearest import Nearest
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.ranking import missing, unranked
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.search.ids import check_id
from mmsearch.search.page import as_hits
from mmsearch.search.query import understand
from mmsearch.search.shortlist import cheap_terms
from mmsearch.search.steering import stored_vector


def explain(view: CatalogView, scorer: Scorer, sentence: str, hit: Any) -> Explanation:
    """The steps of a search, on a shortlist of this one photo."""
    vectors = stored_vector(view, hit)[None]
    [photo] = photos.by_id(view.database, [check_id(hit)]).values()
    [query] = understand(view, scorer, [sentence], np.zeros_like(vectors[0]))
    alone = Nearest(np.array([photo.number]), vectors @ query.vector + scorer.photo_bias(vectors))
    ranking = unranked(alone.ids, cheap_terms(query, alone, lambda _: vectors))
    [ranking] = rerank_photos(Plan(scorer), [sentence], [ranking], lambda _: vectors, list)
    [[scored]] = as_hits(view, [(ranking, missing(1))])
    return Explanation(
        query=sentence,
        hit=scored,
        score=scored.score,
        visual_score=scored.visual_score,
        text_score=scored.text_score,
        gains=scorer.word_gains(vectors[0], sentence),
    )
