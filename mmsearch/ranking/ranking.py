"""One query's candidates in order, with the terms of each one's score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsearch.method import VISUAL, Terms, best_first, total
from mmsearch.runtime import forks


@dataclass(frozen=True)
class Ranking:
    """Best first. Every array is [candidates], and NaN where it was not computed."""

    ids: np.ndarray
    terms: Terms
    text_score: np.ndarray  # before its weight, from the last stage that scored the candidate

    @forks.cached_property
    def score(self) -> np.ndarray:
        return total(self.terms)

    @property
    def visual_score(self) -> np.ndarray:
        return self.terms[VISUAL]

    def take(self, places: np.ndarray | slice) -> "Ranking":
        terms = {name: term[places] for name, term in self.terms.items()}
        return Ranking(self.ids[places], terms, self.text_score[places])

    def sorted(self, depth: int | None = None) -> "Ranking":
        """With the first `depth` candidates, or all, in order of score. Ties break by id."""
        order = np.arange(len(self.ids))
        order[:depth] = best_first(self.ids[:depth], self.score[:depth])
        return self.take(order)


def unranked(ids: np.ndarray, terms: Terms) -> Ranking:
    """Candidates in the order given, before any stage of the rerank."""
    terms = {name: np.asarray(term, np.float32) for name, term in terms.items()}
    return Ranking(ids, terms, missing(len(ids)))


def shortlist(ids: np.ndarray, terms: Terms) -> Ranking:
    """Candidates in order of these terms' sum."""
    return unranked(ids, terms).sorted()


def concatenate(rankings: Sequence[Ranking]) -> Ranking:
    names = dict.fromkeys(name for each in rankings for name in each.terms)
    terms = {
        name: np.concatenate([each.terms.get(name, missing(len(each.ids))) for each in rankings])
        for name in names
    }
    ids, text_scores = zip(*((each.ids, each.text_score) for each in rankings), strict=True)
    return Ranking(np.concatenate(ids), terms, np.concatenate(text_scores))


def missing(count: int) -> np.ndarray:
    return np.full(count, np.nan, np.float32)
