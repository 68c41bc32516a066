"""One photo's score for one sentence, term by term."""

from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.collection.hits import Hit
from mmsearch.collection.keywords import match_keywords
from mmsearch.collection.queries import stored_vector
from mmsearch.collection.store import Store
from mmsearch.collection.values import check_id
from mmsearch.display.explanation import Explanation
from mmsearch.models.scorer import Pairs


def explain(store: Store, sentence: str, hit: Any) -> Explanation:
    head = store.head()
    vector, scorer = stored_vector(store, head, hit), store.scorer
    [photo] = photos.by_id(store.database, [check_id(hit)]).values()
    reconstruction = scorer.reconstruct([sentence])
    visual = float(scorer.visual_scores(vector[None], reconstruction)[0, 0])
    matches = match_keywords(store, head, sentence, float(np.linalg.norm(reconstruction.vectors)))
    terms = scorer.likelihoods(Pairs.every(vector[None], [sentence]))
    text = float(terms.text_score[0])
    score = visual + float(matches.bonus(np.array([photo.number]))[0] + terms.weight[0] * text)
    path = store.roots(store.head()).path_of(photo)
    return Explanation(
        query=sentence,
        hit=Hit(photo.id, path, photo.metadata, score, text, visual),
        score=score,
        visual_score=visual,
        text_score=text,
        gains=scorer.word_gains(vector, sentence),
    )
