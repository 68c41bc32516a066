"""Asking the model and the index about the allowed photos' pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.filters.sets import every_photo
from mmsearch.index.nearest import Nearest
from mmsearch.index.part_ids import photo_of
from mmsearch.index.regions import RegionQueries
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.models.confidence import Confidence
from mmsearch.models.scorer import Scorer

NO_SCORE = -1e3
CLEARLY = 0.9  # the chance from which a photo clearly shows a thing
# A model without a confidence still needs log-odds for "and", "or" and "not". They are guessed.
BEST_ODDS, TYPICAL_ODDS, TYPICAL_PHOTOS = 4.0, -6.0, 64


@dataclass(frozen=True, eq=False)
class Probe:
    """A text or an example, as the index takes it."""

    vector: np.ndarray
    regions: RegionQueries | None  # of this one query
    text: str = ""  # empty for an example, which ranks by plain cosine
    bias: float = 0.0
    confidence: Confidence | None = None

    @property
    def scale(self) -> float:
        """What a cosine of 1 adds to its score."""
        return max(float(np.linalg.norm(self.vector)), 1e-6)


@dataclass(frozen=True)
class Pixels:
    scorer: Scorer
    searcher: Searcher
    view: CatalogView
    allowed: np.ndarray | None
    encoded: dict[str, Probe]
    _fetched: dict[Probe, tuple[int, Nearest]] = field(default_factory=dict)  # with their depth

    def probes(self, texts: list[str]) -> list[Probe]:
        """The model gets one batch, and each text only once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self.encoded]:
            made = self.scorer.reconstruct(new)
            for n, text in enumerate(new):
                regions, bias = made.regions and made.regions.take([n]), float(made.bias[n])
                confidence = made.confidences[n] if made.confidences else None
                self.encoded[text] = Probe(made.vectors[n], regions, text, bias, confidence)
        return [self.encoded[text] for text in texts]

    def fetch(self, probes: Iterable[Probe], depth: int) -> None:
        """One pass through the index for all of these, whose answers `nearest` then has."""
        if new := [p for p in dict.fromkeys(probes) if self._fetched.get(p, (0,))[0] < depth]:
            found = self.searcher.search(k=depth, allowed=self.allowed, **_stacked(new))
            self._fetched.update((p, (depth, each)) for p, each in zip(new, found, strict=True))

    def nearest(self, probe: Probe, depth: int, among: np.ndarray | None) -> Nearest:
        if among is not self.allowed:
            return self.searcher.search(k=depth, allowed=among, **_stacked([probe]))[0]
        self.fetch([probe], depth)
        return self._fetched[probe][1].take(slice(depth))

    def score(self, probe: Probe, ids: np.ndarray) -> Nearest:
        """A photo that has just been removed gets a low score, and later finds no row."""
        if (known := self._fetched.get(probe)) and np.isin(ids, known[1].ids).all():
            order = np.argsort(known[1].ids)
            return known[1].take(order[np.searchsorted(known[1].ids, ids, sorter=order)])
        [found] = self.searcher.score(ids=ids, **_stacked([probe]))
        terms = np.nan_to_num(np.array([found.visual, found.region]), neginf=NO_SCORE)
        return Nearest(ids, terms[0], terms[1], found.has_regions)

    def showing(self, text: str, least: float = CLEARLY) -> np.ndarray:
        """Some of the photos with this chance of showing it, the best first."""
        [probe] = self.probes([text])
        best, confidence = self.nearest(probe, FIRST_TIER, self.allowed), probe.confidence
        chances = confidence.of(best.scores + probe.bias, best.has_regions) if confidence else 0
        return photo_of(best.ids[np.flatnonzero(chances >= least)])

    def line(self, probe: Probe) -> tuple[float, float]:
        """The slope and the intercept of its log-odds, in the index's score."""
        if confidence := probe.confidence:
            return confidence.slope, confidence.intercept + confidence.slope * probe.bias
        numbers = every_photo(self.view) if self.allowed is None else self.allowed
        some = numbers[:: len(numbers) // TYPICAL_PHOTOS + 1]
        best = self.nearest(probe, FIRST_TIER, self.allowed).scores.max(initial=NO_SCORE)
        typical = np.quantile([best, *self.nearest(probe, TYPICAL_PHOTOS, some).scores], 0.25)
        slope = (BEST_ODDS - TYPICAL_ODDS) / max(float(best - typical), 0.1 * probe.scale)
        return slope, BEST_ODDS - slope * float(best)


def _stacked(probes: list[Probe]) -> dict:
    """The index's arguments. Probes of one kind all have regions, or none does."""
    parts = zip(*(vars(each.regions).values() for each in probes if each.regions), strict=True)
    regions = RegionQueries(*map(np.concatenate, parts)) if probes[0].regions else None
    vectors = np.stack([probe.vector for probe in probes])
    return {"queries": vectors, "biased": bool(probes[0].text), "regions": regions}
