"""One photo's score for one sentence, term by term."""

from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.display.explanation import Explanation
from mmsearch.models.scorer import Pairs, Scorer
from mmsearch.search.hits import Hit
from mmsearch.search.ids import check_id
from mmsearch.search.keywords import match_keywords
from mmsearch.search.queries import stored_vector


def explain(view: CatalogView, scorer: Scorer, sentence: str, hit: Any) -> Explanation:
    vector = stored_vector(view, hit)
    [photo] = photos.by_id(view.database, [check_id(hit)]).values()
    reconstruction = scorer.reconstruct([sentence])
    visual = float(scorer.visual_scores(vector[None], reconstruction)[0, 0])
    matches = match_keywords(view, sentence, float(np.linalg.norm(reconstruction.vectors)))
    terms = scorer.likelihoods(Pairs.every(vector[None], [sentence]))
    text = float(terms.text_score[0])
    score = visual + float(matches.bonus(np.array([photo.number]))[0] + terms.weight[0] * text)
    path = view.roots_of([photo]).path_of(photo)
    return Explanation(
        query=sentence,
        hit=Hit(photo.id, path, photo.metadata, score, text, visual),
        score=score,
        visual_score=visual,
        text_score=text,
        gains=scorer.word_gains(vector, sentence),
    )
