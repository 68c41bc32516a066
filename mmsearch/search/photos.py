"""What surrounds `rank` in a search for photos: the filter, groups, pages, sorting and retries."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fields import with_any
from mmsearch.catalog.keys import Scalar, key_of
from mmsearch.display.explanation import Explanation
from mmsearch.errors import InputError
from mmsearch.filters.sets import every_photo, without
from mmsearch.filters.sorting import field_of, warn_if_unknown
from mmsearch.index.part_ids import photo_of
from mmsearch.index.searcher import Searcher
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.look_store import LookStore
from mmsearch.ranking.ranking import Ranking, concatenate
from mmsearch.ranking.rerank import Plan
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.stored import attached
from mmsearch.runtime.iteration import chunks
from mmsearch.search.explain import explain
from mmsearch.search.options import Options
from mmsearch.search.page import Page, as_hits
from mmsearch.search.pixels import Pixels, Probe
from mmsearch.search.rank import rank, read, shortlist
from mmsearch.search.scoring import Query
from mmsearch.search.steering import Examples

QUERIES_A_BATCH = 1024
SPARE = 64  # more photos are ranked at a second try, in place of those that a writer takes away


class Search:
    """One call's state, shared by its queries."""

    def __init__(
        self, catalog: Catalog, scorer: Scorer, index: Searcher, options: Options, store: LookStore
    ) -> None:
        self._catalog, self._index, self._options = catalog, index, options
        weight, self._view = options.text_weight, catalog.view()
        self._plan = Plan(scorer, options.effort, options.rerank, store=store, text_weight=weight)
        self._allowed = options.filter.allowed(self._view)
        if options.sort is not None:
            warn_if_unknown(self._view, options.sort.field, "sort")
        if options.group_by is not None:
            warn_if_unknown(self._view, options.group_by, "group")

    def by_sentences(self, sentences: Sequence[str], examples: Examples) -> list[Hits[Hit]]:
        batches = chunks(sentences, QUERIES_A_BATCH)
        return [hits for batch in batches for hits in self._answer(batch, examples)]

    def by_examples(self, examples: Examples) -> Hits[Hit]:
        return self._answer([""], examples)[0]

    def explain(self, sentence: str, hit: Any, examples: Examples) -> Explanation:
        [query] = self._read([sentence], examples, {})
        return explain(replace(self._plan, every_term=True), query, sentence, hit)

    def _read(self, texts: list[str], examples: Examples, encoded: dict[str, Probe]) -> list[Query]:
        pixels = Pixels(self._plan.scorer, self._index, self._view, self._allowed, encoded)
        return read(pixels, texts, self._options, examples)

    def _answer(self, texts: list[str], examples: Examples) -> list[Hits[Hit]]:
        """Hits are read from one state of the catalogue, in which they pass the filter.

        If that is not the state that was ranked, it is ranked once more.
        """
        k, offset, sort = self._options.k, self._options.offset, self._options.sort
        first = 0 if sort and k is None else offset  # without k, pages are cut after sorting
        encoded: dict[str, Probe] = {}
        for spare in (0, SPARE):
            end = sys.maxsize if k is None else offset + k + spare
            pages = self._pages(self._read(texts, examples, encoded), first, end)
            with self._catalog.snapshot() as view:
                if has_changed := view.revision.token != self._view.revision.token:
                    self._view, self._allowed = view, self._options.filter.select(view).numbers
                if spare or not has_changed:
                    found = as_hits(view, pages, self._allowed)
                    break
        results = []
        for page, hits in zip(pages, found, strict=True):
            hits = (sort.order(hits[:k]) if sort else hits[:k])[offset - first :]
            is_obvious = page.query.is_plain and (hits or page.query.example)
            reading = None if is_obvious else f"Read as: {page.query.tree}"
            results.append(attached(self._view, Hits(hits, reading=reading)))
        return results

    def _pages(self, queries: list[Query], first: int, end: int) -> list[Page]:
        least = self._options.min_confidence
        if least is not None and not queries[0].leads[0].confidence:
            raise InputError(
                f"The model {self._plan.scorer.id} has no calibrated confidence. "
                "Leave min_confidence= out, or use the default model."
            )
        rankings = rank(self._plan, queries, self._allowed, end, least)
        if (field := self._options.group_by) is not None:
            rankings = [*map(partial(self._one_of_each, field, end), queries, rankings)]
        return [*map(Page.of, queries, (each.take(slice(first, end)) for each in rankings))]

    def _one_of_each(self, field: str, wanted: int, query: Query, ranking: Ranking) -> Ranking:
        """The first photo of each value. Where those are too few, the other values are searched."""
        database, allowed, length = self._view.database, self._allowed, len(ranking.ids)
        seen: set[bytes] = set()
        kept = []
        while True:
            numbers = photo_of(ranking.ids)
            found = photos.by_number(database, numbers.tolist())
            places: list[int] = []
            taken: list[Scalar] = []
            for place, number in enumerate(numbers.tolist()):
                value = field_of(found[number], field) if number in found else None
                values = value if isinstance(value, list) else [value]
                items: list[Scalar] = [item for item in values if isinstance(item, Scalar)]
                if seen.isdisjoint(keys := set(map(key_of, items))):
                    seen |= keys
                    places.append(place)
                    taken += items
            kept.append(ranking.take(np.array(places, np.int64)))
            if not len(ranking.ids) or sum(len(each.ids) for each in kept) >= wanted:
                return concatenate(kept)
            allowed = every_photo(self._view) if allowed is None else allowed
            allowed = without(allowed, np.concatenate([numbers, with_any(database, field, taken)]))
            ranking = shortlist(query, allowed, length, self._options.min_confidence)
