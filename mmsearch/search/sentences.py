"""Search a collection's sentences with a photo."""

import sys
from typing import Any

import numpy as np

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.searcher import Searcher
from mmsearch.models.scorer import Scorer
from mmsearch.models.terms import VISUAL
from mmsearch.photos.source import read_photo
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import unranked
from mmsearch.ranking.rerank import Plan, rerank_sentences
from mmsearch.ranking.subjects import subjects_of
from mmsearch.results.hits import Hit, Hits, SentenceHit
from mmsearch.search.options import Options
from mmsearch.search.page import known
from mmsearch.search.shortlist import in_index_order, shortlist_length
from mmsearch.search.steering import image_vector


def search_sentences(
    view: CatalogView,
    scorer: Scorer,
    searcher: Searcher,
    image: Any,
    options: Options,
    store: LookStore,
) -> Hits[SentenceHit]:
    if hasattr(image, "read"):  # the deep effort reads it a second time
        image = read_photo(image)
    if image is None:
        raise InputError("There is nothing to search for. Pass an image or a hit.")
    vector = image_vector(view, scorer, image)
    plan = Plan(scorer, options.effort, options.rerank, store=store)
    end = sys.maxsize if options.k is None else options.offset + options.k
    length = shortlist_length(plan, end, searcher.count())
    [nearest] = searcher.search(np.append(vector, np.float32(0))[None], length)
    visual = nearest.scores + scorer.photo_bias(vector[None])
    ranking = in_index_order(unranked(nearest.ids, {VISUAL: visual}))
    texts = sentences.texts_of(view.database, ranking.ids.tolist())
    ranking = ranking.take(np.flatnonzero([number in texts for number in ranking.ids.tolist()]))
    [ranking] = rerank_sentences(
        plan,
        vector[None],
        lambda: [_subject(view, image)],
        [ranking],
        lambda ids: [texts[each] for each in ids.tolist()],
    )
    page = ranking.take(slice(options.offset, end))
    columns = (page.ids, page.score, page.text_score, page.visual_score)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return Hits([SentenceHit(texts[n], s, known(t), i) for n, s, t, i in rows], SentenceHit)


def _subject(view: CatalogView, image: Any) -> Subject:
    """A hit's look may be stored. A moment of a video is looked at anew."""
    held = photos.numbers_of(view.database, [image.id]) if isinstance(image, Hit) else {}
    if held and image.seconds is None:
        return subjects_of(view, held.values())[0]
    return Subject(image)
