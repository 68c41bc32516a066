"""Asking the model and the index about the allowed photos' pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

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
    regions: RegionQueries | None = None  # of this one query
    text: str = ""  # empty for an example, which ranks by plain cosine
    bias: float = 0.0
    confidence: Confidence | None = None
    is_thing: bool = False

    @property
    def scale(self) -> float:
        """What a cosine of 1 adds to its score."""
        return max(float(np.linalg.norm(self.vector)), 1e-6)


class Pixels:
    """`probes` has the texts that are already encoded, and gains the others."""

    def __init__(
        self,
        scorer: Scorer,
        searcher: Searcher,
        view: CatalogView,
        allowed: np.ndarray | None,
        probes: dict[str, Probe],
    ) -> None:
        self.scorer, self.searcher, self.view, self.allowed = scorer, searcher, view, allowed
        self._probes = probes
        self._first: dict[Probe, tuple[int, Nearest]] = {}

    def encode(self, texts: Iterable[str]) -> None:
        """All in one batch, and each only once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._probes]:
            made = self.scorer.reconstruct(new)
            confidences = made.confidences or [None] * len(new)
            for n, text in enumerate(new):
                regions, bias = made.regions and made.regions.take([n]), float(made.bias[n])
                is_thing = self.scorer.is_thing(text)
                self._probes[text] = Probe(
                    made.vectors[n], regions, text, bias, confidences[n], is_thing
                )

    def probe(self, text: str) -> Probe:
        self.encode([text])
        return self._probes[text]

    def fetch(self, probes: Iterable[Probe], depth: int) -> None:
        """One pass through the index for all of these, whose answers `nearest` then has."""
        if new := [
            each for each in dict.fromkeys(probes) if self._first.get(each, (0,))[0] < depth
        ]:
            found = self.searcher.search(k=depth, allowed=self.allowed, **_stacked(new))
            self._first |= {probe: (depth, each) for probe, each in zip(new, found, strict=True)}

    def nearest(self, probe: Probe, depth: int, among: np.ndarray | None) -> Nearest:
        if among is not self.allowed:
            return self.searcher.search(k=depth, allowed=among, **_stacked([probe]))[0]
        self.fetch([probe], depth)
        return self._first[probe][1].take(slice(depth))

    def score(self, probe: Probe, ids: np.ndarray) -> Nearest:
        """A photo that has just been removed gets a low score, and later finds no row."""
        [found] = self.searcher.score(ids=ids, **_stacked([probe]))
        visual, region = (
            np.nan_to_num(each, neginf=NO_SCORE) for each in (found.visual, found.region)
        )
        return replace(found, visual=visual, region=region)

    def showing(self, text: str, chance: float = CLEARLY) -> np.ndarray:
        """Some of the photos with this chance of showing it, the best first."""
        probe = self.probe(text)
        best = self.nearest(probe, FIRST_TIER, self.allowed)
        if probe.confidence is None:
            return best.ids[:0]
        return photo_of(
            best.ids[probe.confidence.of(best.scores + probe.bias, best.has_regions) >= chance]
        )

    def line(self, probe: Probe) -> tuple[float, float]:
        """The slope and the intercept of its log-odds, in the index's score."""
        if (confidence := probe.confidence) is not None:
            return confidence.slope, confidence.intercept + confidence.slope * probe.bias
        numbers = every_photo(self.view) if self.allowed is None else self.allowed
        some = self.nearest(
            probe, 2 * TYPICAL_PHOTOS, numbers[:: len(numbers) // TYPICAL_PHOTOS + 1]
        )
        if not len(some.ids):
            return 1.0, 0.0
        best = float(self.nearest(probe, FIRST_TIER, self.allowed).scores.max())
        typical = float(np.quantile(some.scores, 0.25))
        slope = (BEST_ODDS - TYPICAL_ODDS) / max(best - typical, 0.1 * probe.scale)
        return slope, BEST_ODDS - slope * best


def _stacked(probes: Sequence[Probe]) -> dict:
    """The index's arguments. Probes of one kind all have regions, or none does."""
    parts = zip(*(vars(each.regions).values() for each in probes if each.regions), strict=True)
    regions = RegionQueries(*map(np.concatenate, parts)) if probes[0].regions else None
    vectors = np.stack([probe.vector for probe in probes])
    return {"queries": vectors, "biased": bool(probes[0].text), "regions": regions}
