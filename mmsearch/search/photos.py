"""A search for photos, step by step: read the query, filter, shortlist, rerank and page."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.searcher import Searcher
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.ranking import Ranking
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.ranking.subjects import subjects_of
from mmsearch.results.hits import Hit, Hits
from mmsearch.runtime.iteration import chunks
from mmsearch.search.grouping import one_of_each
from mmsearch.search.options import Options
from mmsearch.search.page import as_hits
from mmsearch.search.query import Query, by_example, understand
from mmsearch.search.reading import Reading, read
from mmsearch.search.scoring import confidence_of
from mmsearch.search.shortlist import confident, shortlist_length, shortlists
from mmsearch.search.steering import Examples

QUERIES_A_BATCH = 1024
# A writer can take photos away during a search, which then tries again with these many to spare.
SPARES = (0, 16, 64, 256)


class Search:
    """One call's state, shared by its queries."""

    def __init__(
        self,
        catalog: Any,
        scorer: Scorer,
        searcher: Searcher,
        options: Options,
        store: LookStore,
    ) -> None:
        views: Callable[[], CatalogView] = getattr(catalog, "view", catalog)
        self._views, self._view = views, views()
        self._scorer, self._searcher, self._options = scorer, searcher, options
        self._plan = Plan(scorer, options.effort, options.rerank, store=store)
        self._allowed = options.filter.allowed(self._view)
        if options.sort is not None:
            options.sort.warn_if_unknown(self._view)

    def by_sentences(self, sentences: Sequence[str], examples: Examples) -> list[Hits[Hit]]:
        results = []
        for batch in chunks(sentences, QUERIES_A_BATCH):
            readings = [self._read(sentence) for sentence in batch]
            results += self._answer(understand(self._scorer, self._searcher, readings, examples))
        return results

    def by_examples(self, examples: Examples) -> Hits[Hit]:
        return self._answer([by_example(self._scorer, examples, self._options.without)])[0]

    def explain(self, sentence: str, hit: Any, examples: Examples) -> Any:
        from mmsearch.search.explain import explain

        options = self._options.pixels_only, self._options.effort, self._plan.store
        return explain(self._view, self._scorer, self._searcher, sentence, hit, *options)

    def _read(self, sentence: str) -> Reading:
        if self._options.pixels_only:
            return Reading(sentence, self._options.without)
        return read(self._view, sentence, self._options.without)

    def _answer(self, queries: list[Query]) -> list[Hits[Hit]]:
        k, offset, sort = self._options.k, self._options.offset, self._options.sort
        end = sys.maxsize if k is None else offset + k
        first = 0 if sort and k is None else offset  # without k, pages are cut after sorting
        found: dict[int, list[Hit]] = {}
        asking = list(range(len(queries)))
        for spare in SPARES:
            pages = self._pages([queries[n] for n in asking], first, min(end + spare, sys.maxsize))
            found.update(zip(asking, pages, strict=True))
            asking = [n for n in asking if k is not None and len(found[n]) < k]
            if not asking or (view := self._views()).revision == self._view.revision:
                break
            self._view, self._allowed = view, self._options.filter.select(view).numbers
        best = [hits[:k] for hits in found.values()]
        return [Hits((sort.order(hits) if sort else hits)[offset - first :]) for hits in best]

    def _pages(self, queries: list[Query], first: int, end: int) -> list[list[Hit]]:
        count = len(self._allowed) if self._allowed is not None else self._searcher.count()
        length = shortlist_length(self._plan, end, count)
        allowed = [self._allowed] * len(queries)
        if self._options.min_confidence is None:
            rankings = shortlists(self._searcher, queries, length, self._allowed)
        else:
            allowed = [self._confident(query, end, length) for query in queries]
            rankings = [
                shortlists(self._searcher, [query], length, among)[0]
                for query, among in zip(queries, allowed, strict=True)
            ]
        if not queries[0].is_by_example:
            texts = [query.reading.description for query in queries]
            vectors_of, subjects = self._searcher.vectors, partial(subjects_of, self._view)
            rankings = rerank_photos(self._plan, texts, rankings, vectors_of, subjects)
        pages = []
        for query, ranking, among in zip(queries, rankings, allowed, strict=True):
            if (field := self._options.group_by) is not None:

                def more(rest: np.ndarray, query: Query = query) -> Ranking:
                    return shortlists(self._searcher, [query], length, rest)[0]

                ranking = one_of_each(self._view, field, ranking, among, more, end)
            page = ranking.take(slice(first, end))
            pages.append((query, page, confidence_of(query, page, self._searcher.vectors)))
        return as_hits(self._view, pages)

    def _confident(self, query: Query, end: int, length: int) -> np.ndarray | None:
        """`min_confidence` as a filter. It needs none where all of a short list pass it."""
        searcher, least = self._searcher, self._options.min_confidence or 0
        if query.wanted.confidence is None:
            raise InputError(
                f"The model {self._scorer.id} has no calibrated confidence. "
                "Leave min_confidence= out, or use the default model."
            )
        if end <= length and self._options.group_by is None:
            [shortlist] = shortlists(searcher, [query], length, self._allowed)
            if (confidence_of(query, shortlist, searcher.vectors) >= least).all():
                return self._allowed
        return confident(searcher, query, least, self._allowed)
