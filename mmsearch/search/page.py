"""From a ranking to a page of hits."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import READ_FIELD, texts_of, tokens_of
from mmsearch.filters.sets import among
from mmsearch.models.terms import WORDS
from mmsearch.ranking.ranking import Ranking
from mmsearch.ranking.subjects import read_photos
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.thumbnails import with_thumbnails
from mmsearch.search.query import Query
from mmsearch.search.read_text import matching_lines
from mmsearch.search.reading import Reading


def as_hits(
    view: CatalogView, pages: Sequence[tuple[Query, Ranking, np.ndarray]]
) -> list[list[Hit]]:
    """Each page comes with its query and its candidates' confidence."""
    present, roots, seconds = read_photos(
        view, {each for _, page, _ in pages for each in page.ids.tolist()}
    )
    results = []
    for query, page, confidence in pages:
        columns = (page.ids, page.score, page.text_score, page.visual_score, confidence)
        hits = []
        for n, score, text, visual, sure, *values in zip(
            *(each.tolist() for each in (*columns, *page.terms.values())), strict=True
        ):
            if photo := present.get(n):
                named = zip(page.terms, values, strict=True)
                terms = {name: value for name, value in named if not math.isnan(value)}
                matched = _matched(query.reading, photo, roots) if WORDS in terms else {}
                scores = (score, known(text), visual, known(sure), terms, matched)
                hits.append(
                    Hit(photo.id, roots.path_of(photo), photo.metadata, *scores, seconds.get(n))
                )
        results.append(list(with_thumbnails(view, Hits(hits))))
    return results


def _matched(reading: Reading, photo: Photo, roots: Roots) -> dict[str, str]:
    texts = defaultdict(list)
    label = roots.label(photo.file) if photo.file else b""
    for field, text in texts_of(label, photo.file_metadata, photo.user_metadata):
        if not reading.tokens.isdisjoint(tokens_of(field, text)):
            texts[field].append(text)
    if lines := matching_lines(photo.file_metadata.get(READ_FIELD, ""), reading.tokens):
        texts[READ_FIELD] += lines
    number = np.array([photo.number])
    if any(each.is_date and among(number, each.sure)[0] for each in reading.conditions):
        texts["taken"] = [str(photo.metadata.get("taken"))]
    return {field: ("/" if field == "folder" else ", ").join(each) for field, each in texts.items()}


def known(value: float) -> float | None:
    return None if math.isnan(value) else value
