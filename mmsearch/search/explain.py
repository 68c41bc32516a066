"""One photo's score for one query, term by term."""

from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.display.explanation import Explanation
from mmsearch.index.nearest import Nearest
from mmsearch.index.searcher import Searcher
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.search.ids import check_id
from mmsearch.search.page import as_hits
from mmsearch.search.query import understand
from mmsearch.search.reading import Reading, read
from mmsearch.search.scoring import confidence_of, scored
from mmsearch.search.steering import examples_of, stored_vector


def explain(
    view: CatalogView,
    scorer: Scorer,
    searcher: Searcher,
    sentence: str,
    hit: Any,
    pixels_only: bool,
) -> Explanation:
    """The steps of a search, on a shortlist of this one photo."""
    vectors = stored_vector(view, hit)[None]
    [number] = photos.numbers_of(view.database, [check_id(hit)]).values()
    reading = Reading(sentence, []) if pixels_only else read(view, sentence, [])
    [query] = understand(scorer, searcher, [reading], examples_of(view, scorer))
    alone = Nearest(np.array([number]), vectors @ query.vector + scorer.photo_bias(vectors))
    ranking = scored(query, alone, lambda _: vectors)
    [ranking] = rerank_photos(
        Plan(scorer), [reading.description], [ranking], lambda _: vectors, list
    )
    [[shown]] = as_hits(view, [(query, ranking, confidence_of(query, ranking, lambda _: vectors))])
    return Explanation(
        query=sentence,
        hit=shown,
        score=shown.score,
        visual_score=shown.visual_score,
        text_score=shown.text_score,
        gains=scorer.word_gains(vectors[0], reading.description),
        description=reading.description,
        unwanted=reading.unwanted,
    )
