"""From a ranking to a page of hits."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mmsearch.catalog import words
from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import Roots
from mmsearch.catalog.view import CatalogView
from mmsearch.filters.sets import among
from mmsearch.index.part_ids import photo_of
from mmsearch.index.regions import Box, boxes_of
from mmsearch.method import WORDS
from mmsearch.query.combine import Evidence
from mmsearch.query.library import tokens_of
from mmsearch.query.tree import Named, Place, Taken
from mmsearch.ranking.ranking import Ranking
from mmsearch.ranking.subjects import read_photos
from mmsearch.results.hits import Hit
from mmsearch.search.scoring import Query

MOST_BOXES = 10_000  # for one result, or ranking a whole large library would read all its regions
MOST_LINES = 3  # of read text, in `hit.matched`


class Page(NamedTuple):
    """All that hits need, apart from the catalogue's rows."""

    query: Query
    ranking: Ranking
    confidence: np.ndarray
    boxes: dict[int, Box]  # by the index's id

    @classmethod
    def of(cls, query: Query, ranking: Ranking) -> "Page":
        scored, scorer = query.scored(ranking.ids), query.pixels.scorer
        boxes: dict[int, Box] = {}
        for n, lead in enumerate(query.leads):
            if lead.regions and (query.example or query.wanted and scorer.is_thing(lead.text)):
                ids = ranking.ids[scored.lead == n][:MOST_BOXES]
                has_regions, rows = query.pixels.searcher.regions(ids)
                found = boxes_of(rows, lead.regions.vectors[0])
                boxes.update(zip(ids[has_regions].tolist(), found, strict=True))
        return cls(query, ranking, scored.confidence, boxes)


def as_hits(view: CatalogView, pages: list[Page], allowed: np.ndarray | None) -> list[list[Hit]]:
    """Of those photos that are still there, and still allowed."""
    ids = np.concatenate([page.ranking.ids for page in pages])
    ids = ids if allowed is None else ids[among(photo_of(ids), allowed)]
    present, roots, seconds = read_photos(view, set(ids.tolist()))
    results = []
    for query, page, confidence, boxes in pages:
        columns = (page.ids, page.score, page.text_score, page.visual_score, confidence)
        named = (kind(leaf.text) for leaf, _ in query.tree.leaves() for kind in (Named, Place))
        hits, tokens = [], {token for leaf in named for each in tokens_of(leaf) for token in each}
        for n, score, text, visual, sure, *values in zip(
            *(each.tolist() for each in (*columns, *page.terms.values())), strict=True
        ):
            if photo := present.get(n):
                pairs = zip(page.terms, values, strict=True)
                terms = {name: value for name, value in pairs if not math.isnan(value)}
                matched = _matched(query.evidence, tokens, photo, roots) if WORDS in terms else {}
                scores = (score, known(text), visual, known(sure), terms, matched)
                rest = (seconds.get(n), boxes.get(n), photo.added)
                hits.append(Hit(photo.id, roots.path_of(photo), photo.metadata, *scores, *rest))
        results.append(hits)
    return results


def _matched(evidence: Evidence, tokens: set[str], photo: Photo, roots: Roots) -> dict[str, str]:
    texts = defaultdict(list)
    label = roots.label(photo.file) if photo.file else b""
    for field, text in words.texts_of(label, photo.file_metadata, photo.user_metadata):
        if not tokens.isdisjoint(words.tokens_of(field, text)):
            texts[field].append(text)
    lines = photo.file_metadata.get(words.READ_FIELD, "").splitlines()
    counts = [len(tokens.intersection(words.split_words(line))) for line in lines]
    for place in sorted(sorted(range(len(lines)), key=lambda n: -counts[n])[:MOST_LINES]):
        texts[words.READ_FIELD] += [lines[place]] * bool(counts[place])
    dated = (sure for leaf, (sure, _) in evidence.facts.items() if isinstance(leaf, Taken))
    if any(among(np.array([photo.number]), each)[0] for each in dated):
        texts["taken"] = [str(photo.metadata.get("taken"))]
    return {f: ("/" if f == "folder" else ", ").join(each) for f, each in texts.items() if each}


def known(value: float) -> float | None:
    return None if math.isnan(value) else value
