"""A search for photos, step by step: understand, filter, shortlist, rerank and page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.fields import Scalar, key_of, with_any
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.searcher import Searcher
from mmsearch.iteration import chunks
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.ranking import Ranking, concatenate
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.search.filters import every_photo, without
from mmsearch.search.hits import Hit, Hits
from mmsearch.search.keywords import Matches
from mmsearch.search.options import Options
from mmsearch.search.page import as_hits
from mmsearch.search.query import Query, understand
from mmsearch.search.shortlist import shortlist_length, shortlists
from mmsearch.search.steering import IMAGE_WEIGHT, steering

QUERIES_A_BATCH = 1024


class Search:
    """One call's state, shared by its queries."""

    def __init__(
        self, view: CatalogView, scorer: Scorer, searcher: Searcher, options: Options
    ) -> None:
        self._view, self._options = view, options
        self._scorer, self._searcher = scorer, searcher
        self._plan = Plan(self._scorer, options.effort, options.rerank)
        self._allowed = options.filter.allowed(view)
        count = view.revision.photo_count
        self._pool = count if self._allowed is None else min(count, len(self._allowed))
        self._wanted = options.offset + options.k
        self._length = shortlist_length(self._plan, self._wanted, self._pool)

    def by_sentences(self, sentences: Sequence[str], image: np.ndarray | None) -> list[Hits[Hit]]:
        steer = steering(self._scorer, image, self._options.without)
        results = []
        for batch in chunks(sentences, QUERIES_A_BATCH):
            queries = understand(self._view, self._scorer, batch, steer)
            rankings = self._shortlists(queries, self._allowed)
            rankings = rerank_photos(
                self._plan, batch, rankings, self._searcher.vectors, self._files
            )
            results += self._hits(queries, rankings)
        return results

    def by_image(self, image: np.ndarray) -> Hits[Hit]:
        vector = image + steering(self._scorer, None, self._options.without) / IMAGE_WEIGHT
        queries = [Query(None, vector, 0.0, None, Matches([]))]
        return self._hits(queries, self._shortlists(queries, self._allowed))[0]

    def _shortlists(self, queries: list[Query], allowed: np.ndarray | None) -> list[Ranking]:
        return shortlists(self._searcher, queries, self._length, allowed)

    def _files(self, numbers: np.ndarray) -> list[Path | None]:
        found = photos.by_number(self._view.database, numbers.tolist())
        roots = self._view.roots_of(found.values())
        paths = [roots.path_of(found[n]) if n in found else None for n in numbers.tolist()]
        return [path if path and path.is_file() else None for path in paths]

    def _hits(self, queries: list[Query], rankings: list[Ranking]) -> list[Hits[Hit]]:
        pages = [self._page(*each) for each in zip(queries, rankings, strict=True)]
        return as_hits(self._view, pages)

    def _page(self, query: Query, ranking: Ranking) -> tuple[Ranking, np.ndarray]:
        options = self._options
        if options.group_by is not None:
            ranking = self._one_of_each(options.group_by, query, ranking)
        elif options.min_confidence is None:
            ranking = ranking.take(slice(self._wanted))
        confidence = self._confidence(query, ranking)
        places = np.arange(len(ranking.ids))
        if options.min_confidence is not None:
            places = places[confidence >= options.min_confidence]
        places = places[options.offset : self._wanted]
        return ranking.take(places), confidence[places]

    def _confidence(self, query: Query, ranking: Ranking) -> np.ndarray:
        """That the photo answers the sentence, by its looks or its keywords. NaN if unknown."""
        unknown = np.full(len(ranking.ids), np.nan)
        if query.sentence is None or not len(ranking.ids):
            return unknown
        scores = ranking.visual_score + query.matches.bonus(ranking.ids)
        confidence = self._scorer.confidence(query.sentence, scores, max(1, self._pool))
        if confidence is None and self._options.min_confidence is not None:
            raise InputError(
                f"The model {self._scorer.id} has no calibrated confidence. "
                "Leave min_confidence= out, or use the default model."
            )
        return unknown if confidence is None else confidence

    def _one_of_each(self, field: str, query: Query, ranking: Ranking) -> Ranking:
        """The first photo of each value. Each further round searches only among other values."""
        database, allowed = self._view.database, self._allowed
        seen: set[bytes] = set()
        kept = []
        while True:
            found = photos.by_number(database, ranking.ids.tolist())
            places: list[int] = []
            taken: list[Scalar] = []
            for place, number in enumerate(ranking.ids.tolist()):
                value = found[number].metadata.get(field) if number in found else None
                values = value if isinstance(value, list) else [value]
                items: list[Scalar] = [item for item in values if isinstance(item, Scalar)]
                if seen.isdisjoint(keys := set(map(key_of, items))):
                    seen |= keys
                    places.append(place)
                    taken += items
            kept.append(ranking.take(np.array(places, np.int64)))
            enough = sum(len(each.ids) for each in kept) >= self._wanted
            if enough or len(ranking.ids) < self._length:
                return concatenate(kept)
            allowed = every_photo(self._view) if allowed is None else allowed
            done = np.concatenate([ranking.ids, with_any(database, field, taken)])
            allowed = without(allowed, done)
            [ranking] = self._shortlists([query], allowed)
