"""One photo's score for one query, term by term."""

from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.display.explanation import Explanation
from mmsearch.method import DEEP
from mmsearch.models.scorer import WordGains
from mmsearch.query.tree import Shows
from mmsearch.ranking.looks import Subject, looks_at
from mmsearch.ranking.rerank import Plan
from mmsearch.ranking.subjects import subjects_of
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.ids import check_id
from mmsearch.results.stored import attached, vectors_of
from mmsearch.search.page import Page, as_hits
from mmsearch.search.rank import rank, reranked
from mmsearch.search.scoring import Query
from mmsearch.search.steering import moment_of


def explain(plan: Plan, query: Query, sentence: str, hit: Any) -> Explanation:
    """A search among this one photo. Of a video, the hit's moment is taken, or else the best."""
    view, searcher = query.pixels.view, query.pixels.searcher
    vectors_of(view.database, view.revision.dimension, [hit])  # refuses an unknown one
    if isinstance(hit, Hit) and hit.seconds is not None:
        moment = query.scored(moment_of(view, hit)).ranking
        [ranking] = reranked(plan, [query], [moment])
    else:
        numbers = np.array([*photos.numbers_of(view.database, [check_id(hit)]).values()])
        [ranking] = rank(plan, [query], numbers, 1, None)
    [shown] = attached(view, Hits(as_hits(view, [Page.of(query, ranking)], None)[0]))
    scored = query.scored(ranking.ids)
    text = query.leads[scored.lead[0]].text
    unwanted = (leaf for leaf, is_wanted in query.tree.leaves() if not is_wanted)
    is_deep = DEEP in shown.terms
    return Explanation(
        query=sentence,
        hit=shown,
        score=shown.score,
        visual_score=shown.visual_score,
        text_score=shown.text_score,
        gains=plan.scorer.word_gains(searcher.vectors(ranking.ids)[0], text),
        description=text,
        unwanted=[leaf.text for leaf in unwanted if isinstance(leaf, Shows)],
        deep_gains=_deep_gains(plan, subjects_of(view, ranking.ids), text) if is_deep else None,
        tree=str(query.tree),
        chances={leaf.text: float(chance[0]) for leaf, chance in scored.chances.items()},
    )


def _deep_gains(plan: Plan, subjects: list[Subject], sentence: str) -> WordGains:
    captioner = plan.scorer.captioner()
    [look] = looks_at(captioner, subjects, plan.store)
    [seen], [prior] = (captioner.token_likelihoods(each, [sentence]) for each in (look, None))
    return WordGains(*captioner.by_word(sentence, seen - prior), None)
