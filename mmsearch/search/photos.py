"""What surrounds `rank` in a search for photos: the filter, groups, pages, sorting and retries."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fields import with_any
from mmsearch.catalog.keys import Scalar, key_of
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
from mmsearch.search.options import Options
from mmsearch.search.page import Page, as_hits
from mmsearch.search.pixels import Pixels, Probe
from mmsearch.search.rank import rank, read, shortlist
from mmsearch.search.scoring import Query
from mmsearch.search.steering import Examples

if TYPE_CHECKING:
    from mmsearch.display.explanation import Explanation

QUERIES_A_BATCH = 1024
SPARE = 64  # more photos are ranked at a second try, in place of those that a writer takes away


class Search:
    """One call's state, shared by its queries."""

    def __init__(
        self,
        catalog: Catalog,
        scorer: Scorer,
        searcher: Searcher,
        options: Options,
        store: LookStore,
    ) -> None:
        self._catalog, self._scorer, self._searcher = catalog, scorer, searcher
        self._options, self._view = options, catalog.view()
        self._plan = Plan(
            scorer, options.effort, options.rerank, store=store, text_weight=options.text_weight
        )
        self._allowed = options.filter.allowed(self._view)
        for verb, field in (
            ("sort", options.sort and options.sort.field),
            ("group", options.group_by),
        ):
            if field is not None:
                warn_if_unknown(self._view, field, verb)

    def by_sentences(self, sentences: Sequence[str], examples: Examples) -> list[Hits[Hit]]:
        batches = chunks(sentences, QUERIES_A_BATCH)
        return [hits for batch in batches for hits in self._answer(batch, examples)]

    def by_examples(self, examples: Examples) -> Hits[Hit]:
        return self._answer([""], examples)[0]

    def explain(self, sentence: str, hit: Any, examples: Examples) -> "Explanation":
        from mmsearch.search.explain import explain

        [query] = self._read([sentence], examples, {})
        return explain(replace(self._plan, every_term=True), query, sentence, hit)

    def _read(
        self, texts: Sequence[str], examples: Examples, probes: dict[str, Probe]
    ) -> list[Query]:
        pixels = Pixels(self._scorer, self._searcher, self._view, self._allowed, probes)
        return read(pixels, texts, self._options, examples)

    def _answer(self, texts: Sequence[str], examples: Examples) -> list[Hits[Hit]]:
        """Hits are read from one state of the catalogue, in which they pass the filter.

        If that is not the state that was ranked, it is ranked once more.
        """
        k, offset, sort = self._options.k, self._options.offset, self._options.sort
        first = 0 if sort and k is None else offset  # without k, pages are cut after sorting
        probes: dict[str, Probe] = {}
        for spare in (0, SPARE):
            end = sys.maxsize if k is None else offset + k + spare
            pages = self._pages(self._read(texts, examples, probes), first, end)
            with self._catalog.snapshot() as view:
                if has_changed := view.revision.token != self._view.revision.token:
                    self._view, self._allowed = view, self._options.filter.select(view).numbers
                if spare or not has_changed:
                    found = as_hits(view, pages, self._allowed)
                    break
        results = []
        for page, hits in zip(pages, found, strict=True):
            hits = (sort.order(hits[:k]) if sort else hits[:k])[offset - first :]
            evidence = page.query.evidence
            is_telling = evidence.tree and not (hits and page.query.is_plain)
            results.append(Hits(hits, reading=f"Read as: {evidence}" if is_telling else None))
        return [attached(self._view, hits) for hits in results]

    def _pages(self, queries: list[Query], first: int, end: int) -> list[Page]:
        least = self._options.min_confidence
        if least is not None and not all(query.is_calibrated for query in queries):
            raise InputError(
                f"The model {self._scorer.id} has no calibrated confidence. "
                "Leave min_confidence= out, or use the default model."
            )
        pairs = zip(queries, rank(self._plan, queries, self._allowed, end, least), strict=True)
        if (field := self._options.group_by) is not None:
            pairs = (
                (query, self._one_of_each(field, query, ranking, end)) for query, ranking in pairs
            )
        return [Page.of(query, ranking.take(slice(first, end))) for query, ranking in pairs]

    def _one_of_each(self, field: str, query: Query, ranking: Ranking, wanted: int) -> Ranking:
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
