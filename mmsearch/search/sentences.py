"""Search a collection's sentences with a photo."""

import sys
from typing import Any

import numpy as np

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.method import REGION, VISUAL
from mmsearch.models.scorer import Scorer
from mmsearch.photos.source import read_photo
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import unranked
from mmsearch.ranking.rerank import Plan, rerank_sentences
from mmsearch.ranking.subjects import subjects_of
from mmsearch.results.hits import Hit, Hits, SentenceHit
from mmsearch.results.stored import vectors_of
from mmsearch.search.options import Options
from mmsearch.search.page import known
from mmsearch.search.steering import regions_of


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
    if isinstance(image, Hit):
        [vector] = vectors_of(view.database, view.revision.dimension, [image])
        regions = regions_of(view, image)
    else:
        [vector], regions = scorer.encoder.images_with_regions([image])
    plan = Plan(scorer, options.effort, options.rerank, store=store)
    end = sys.maxsize if options.k is None else options.offset + options.k
    length = max(FIRST_TIER, plan.depth(count := searcher.count()), min(end, count))
    [nearest] = searcher.search(np.append(vector, np.float32(0))[None], length)
    texts = sentences.texts_of(view.database, nearest.ids.tolist())
    nearest = nearest.take(np.flatnonzero([number in texts for number in nearest.ids.tolist()]))
    terms = {VISUAL: nearest.scores + scorer.photo_bias(vector[None])}
    if regions is not None and len(ids := nearest.ids):
        listed = [texts[each] for each in ids.tolist()]
        term = scorer.region_terms(regions, listed, searcher.vectors(ids)[:, :-1])
        if term is not None:
            terms[REGION] = term[0]
    ranking = unranked(nearest.ids, terms).sorted(FIRST_TIER)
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
