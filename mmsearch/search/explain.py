"""One photo's score for one query, term by term."""

from functools import partial
from typing import Any

import numpy as np

from mmsearch.arguments import Effort
from mmsearch.catalog import photos
from mmsearch.catalog.view import CatalogView
from mmsearch.display.explanation import Explanation
from mmsearch.index.searcher import Searcher
from mmsearch.models.scorer import Scorer, WordGains
from mmsearch.models.terms import DEEP
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.looks import Subject, looks_at
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.ranking.subjects import subjects_of
from mmsearch.results.ids import check_id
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
    effort: Effort,
    store: LookStore,
) -> Explanation:
    """The steps of a search, on a shortlist of this one photo, or of this video's best moment."""
    stored_vector(view, hit)  # refuses an unknown one
    numbers = np.array([*photos.numbers_of(view.database, [check_id(hit)]).values()])
    reading = Reading(sentence, []) if pixels_only else read(view, sentence, [])
    [query] = understand(scorer, searcher, [reading], examples_of(view, scorer))
    [alone] = searcher.search(query.vector[None], 1, allowed=numbers)
    ranking, vectors_of = scored(query, alone, searcher.vectors), searcher.vectors
    plan, subjects = Plan(scorer, effort, store=store, every_term=True), partial(subjects_of, view)
    [ranking] = rerank_photos(plan, [reading.description], [ranking], vectors_of, subjects)
    [[shown]] = as_hits(view, [(query, ranking, confidence_of(query, ranking, vectors_of))])
    return Explanation(
        query=sentence,
        hit=shown,
        score=shown.score,
        visual_score=shown.visual_score,
        text_score=shown.text_score,
        gains=scorer.word_gains(vectors_of(alone.ids)[0], reading.description),
        description=reading.description,
        unwanted=reading.unwanted,
        deep_gains=_deep_gains(plan, subjects(alone.ids), reading) if DEEP in shown.terms else None,
    )


def _deep_gains(plan: Plan, subjects: list[Subject], reading: Reading) -> WordGains:
    captioner, sentence = plan.scorer.captioner(), reading.description
    [look] = looks_at(captioner, subjects, plan.store)
    [seen], [prior] = (captioner.token_likelihoods(each, [sentence]) for each in (look, None))
    return WordGains(*captioner.by_word(sentence, seen - prior), None)
