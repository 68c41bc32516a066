"""From a ranking to a page of hits."""

import math
from collections.abc import Sequence

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.records import State
from mmsearch.catalog.view import CatalogView
from mmsearch.ranking.ranking import Ranking
from mmsearch.search.hits import Hit, Hits
from mmsearch.search.thumbnails import with_thumbnails


def as_hits(view: CatalogView, pages: Sequence[tuple[Ranking, np.ndarray]]) -> list[Hits[Hit]]:
    """Each page is a ranking and its candidates' confidence."""
    found = photos.by_number(view.database, {n for page, _ in pages for n in page.ids.tolist()})
    roots = view.roots_of(found.values())
    # Whatever another writer has taken away since the shortlist was made is left out.
    present = {n: photo for n, photo in found.items() if photo.state == State.PRESENT}
    paths = {number: roots.path_of(photo) for number, photo in present.items()}
    results = []
    for page, confidence in pages:
        columns = (page.ids, page.score, page.text_score, page.visual_score, confidence)
        hits = []
        for n, score, text, visual, sure, *values in zip(
            *(each.tolist() for each in (*columns, *page.terms.values())), strict=True
        ):
            if photo := present.get(n):
                named = zip(page.terms, values, strict=True)
                terms = {name: value for name, value in named if not math.isnan(value)}
                scores = (score, known(text), visual, known(sure), terms)
                hits.append(Hit(photo.id, paths[n], photo.metadata, *scores))
        results.append(with_thumbnails(view, Hits(hits)))
    return results


def known(value: float) -> float | None:
    return None if math.isnan(value) else value
