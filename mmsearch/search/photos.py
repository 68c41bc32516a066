"""Filter, shortlist, rerank, group and page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.fields import Scalar, key_of, with_any
from mmsearch.catalog.records import State
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.index.nearest import Nearest
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.iteration import chunks
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.rerank import Plan, Ranking, rerank_photos, shortlist
from mmsearch.search.filters import every_photo, without
from mmsearch.search.hits import Hit, Hits
from mmsearch.search.keywords import Matches, match_keywords
from mmsearch.search.queries import IMAGE_WEIGHT, Options, steering

QUERIES_A_BATCH = 1024


@dataclass(frozen=True)
class Query:
    sentence: str | None  # None in a search by image alone, which has no biases
    vector: np.ndarray
    bias: float
    steer: np.ndarray | None  # the part of `vector` that is not the sentence's
    matches: Matches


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
            queries = self._queries(batch, steer)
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

    def _queries(self, sentences: list[str], steer: np.ndarray) -> list[Query]:
        reconstruction = self._scorer.reconstruct(sentences)
        queries = []
        for place, sentence in enumerate(sentences):
            vector, bias = reconstruction.vectors[place], float(reconstruction.bias[place])
            scale = float(np.linalg.norm(vector))
            matches = match_keywords(self._view, sentence, scale)
            own = scale * steer if steer.any() else None
            queries.append(Query(sentence, vector + scale * steer, bias, own, matches))
        return queries

    def _shortlists(self, queries: list[Query], allowed: np.ndarray | None) -> list[Ranking]:
        vectors = np.stack([query.vector for query in queries])
        biased = queries[0].sentence is not None
        found = self._searcher.search(vectors, self._length, biased=biased, allowed=allowed)
        rankings = []
        for query, nearest in zip(queries, found, strict=True):
            if groups := query.matches.within(allowed).groups:
                lists = [(nearest, 0.0)]
                for members, bonus in groups:
                    asked = self._searcher.search(query.vector[None], self._length, allowed=members)
                    lists.append((asked[0], bonus))
                nearest = _merged(lists, self._length)
            rankings.append(as_ranking(nearest, query.bias, query.matches.bonus(nearest.ids)))
        return rankings

    def _files(self, numbers: np.ndarray) -> list[Path | None]:
        found = photos.by_number(self._view.database, numbers.tolist())
        roots = self._view.roots_of(found.values())
        paths = [roots.path_of(found[n]) if n in found else None for n in numbers.tolist()]
        return [path if path and path.is_file() else None for path in paths]

    def _hits(self, queries: list[Query], rankings: list[Ranking]) -> list[Hits[Hit]]:
        pages = [self._page(*each) for each in zip(queries, rankings, strict=True)]
        numbers = {number for page, _ in pages for number in page.ids.tolist()}
        found = photos.by_number(self._view.database, numbers)
        roots = self._view.roots_of(found.values())
        # Whatever another writer has taken away since the shortlist was made is left out.
        present = {n: photo for n, photo in found.items() if photo.state == State.PRESENT}
        paths = {number: roots.path_of(photo) for number, photo in present.items()}
        results = []
        for page, confidence in pages:
            columns = (page.ids, page.score, page.text_score, page.visual_score, confidence)
            hits = [
                Hit(present[n].id, paths[n], present[n].metadata, score, known(t), i, known(sure))
                for n, score, t, i, sure in zip(*(each.tolist() for each in columns), strict=True)
                if n in present
            ]
            results.append(Hits(hits))
        return results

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
        if query.steer is not None:
            scores = scores - self._searcher.vectors(ranking.ids) @ query.steer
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
                columns = ([getattr(each, c.name) for each in kept] for c in fields(Ranking))
                return Ranking(*map(np.concatenate, columns))
            allowed = every_photo(self._view) if allowed is None else allowed
            done = np.concatenate([ranking.ids, with_any(database, field, taken)])
            allowed = without(allowed, done)
            [ranking] = self._shortlists([query], allowed)


def shortlist_length(plan: Plan, wanted: int, pool: int) -> int:
    """Never under FIRST_TIER, so that the reranked prefix is the same for every page."""
    return max(FIRST_TIER, plan.depth(pool), min(wanted, pool))


def as_ranking(nearest: Nearest, bias: float, bonus: np.ndarray | float = 0) -> Ranking:
    """Past its first tier it keeps the index's order, since only that is the same for any k."""
    ranking = shortlist(nearest.ids, nearest.scores + np.float32(bias), bonus)
    if len(nearest.ids) <= FIRST_TIER:
        return ranking
    by_id = np.argsort(ranking.ids)
    places = by_id[np.searchsorted(ranking.ids, nearest.ids, sorter=by_id)]
    places[:FIRST_TIER].sort()
    return ranking.take(places)


def known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _merged(lists: list[tuple[Nearest, float]], length: int) -> Nearest:
    """Interleave lists by score and bonus, keeping the order of each and the first of any two."""
    ids = np.concatenate([nearest.ids for nearest, _ in lists])
    scores = np.concatenate([nearest.scores for nearest, _ in lists])
    falling = [np.minimum.accumulate(nearest.scores) + bonus for nearest, bonus in lists]
    order = np.argsort(-np.concatenate(falling), kind="stable")
    order = order[np.sort(np.unique(ids[order], return_index=True)[1])][:length]
    return Nearest(ids[order], scores[order])
