"""A query that has been read and looked up, and the cheap terms and confidence of any photo."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.index.part_ids import photo_of
from mmsearch.models.terms import LOGIC, PAGE, REGION, STEERING, VISUAL, WORDS
from mmsearch.query.combine import UNMET, Evidence, log_chance
from mmsearch.query.library import Library
from mmsearch.query.tree import Leaf, Shows, leaves
from mmsearch.ranking.ranking import Ranking, unranked
from mmsearch.runtime.forks import cached_property
from mmsearch.search.pixels import Pixels, Probe

WRITTEN = 0.05  # in cosines: the encoder reads too, and takes a page that says "dog" for a dog
TIE_BREAK = 0.01  # the pixels still order the photos that a name alone would make equal
NOBODY = -1  # the number of a photo that the catalogue says nothing about

Sums = dict[Probe, np.ndarray]  # the index's scores: visual and region, without the text's bias


class Scored(NamedTuple):
    """Arrays of [photos]."""

    ranking: Ranking
    score: np.ndarray  # the terms' sum, unrounded
    confidence: np.ndarray  # NaN if the model has none
    lead: np.ndarray  # the place in `Query.leads` of what each photo shows best
    chances: dict[Leaf, np.ndarray]
    sums: Sums


@dataclass(frozen=True)
class Query:
    """One lead at least orders the photos: what they should show, or else the `backdrop`."""

    pixels: Pixels
    library: Library
    evidence: Evidence
    backdrop: Probe | None  # an example, or the text of a query that wants nothing of the pixels
    steer: np.ndarray | None  # what examples add to a lead of unit length

    @cached_property
    def probes(self) -> dict[Leaf, Probe]:
        return {leaf: self.pixels.probe(leaf.text) for leaf in self.evidence.matches}

    @cached_property
    def leads(self) -> list[Probe]:
        if self.backdrop:
            return [self.backdrop]
        wanted = (leaf for leaf, is_wanted in leaves(self.evidence.tree) if is_wanted)
        return [self.probes[leaf] for leaf in dict.fromkeys(wanted) if leaf in self.probes]

    @cached_property
    def steered(self) -> dict[Probe, Probe]:
        """Each lead as the index is asked for it."""
        if self.steer is None:
            return {lead: lead for lead in self.leads}
        return {p: replace(p, vector=p.vector + p.scale * self.steer) for p in self.leads}

    @cached_property
    def is_plain(self) -> bool:
        """That it is one description or an example, and no logic."""
        return isinstance(self.evidence.tree, Shows | None)

    @cached_property
    def is_calibrated(self) -> bool:
        return all(each.confidence for each in (*self.leads, *self.probes.values()))

    def scored(self, ids: np.ndarray) -> Scored:
        """In the order given."""
        probes = dict.fromkeys([*self.leads, *self.probes.values(), *self.steered.values()])
        found, numbers = {each: self.pixels.score(each, ids) for each in probes}, photo_of(ids)
        sums = {probe: each.scores.astype(float) for probe, each in found.items()}
        odds = [self._odds(each, sums) for each in self.leads] if self.leads[1:] else [0 * ids]
        lead, terms = np.argmax(odds, axis=0), {}

        def of_lead(values: list[np.ndarray]) -> np.ndarray:
            return np.array(values)[lead, np.arange(len(ids))]

        terms[VISUAL] = of_lead([found[each].visual + np.float32(each.bias) for each in self.leads])
        if self.leads[0].regions:
            terms[REGION] = of_lead([found[each].region for each in self.leads])
        if self.steer is not None:
            terms[STEERING] = of_lead(
                [sums[self.steered[each]] - sums[each] for each in self.leads]
            )
        score = wordless = self.score(np.full(len(ids), NOBODY), sums)
        if not self.is_plain:
            terms[LOGIC] = wordless - sum(terms.values())
        if sets := self.evidence.sets():
            score, has_words = self.score(numbers, sums), [among(numbers, each) for each in sets]
            terms[WORDS] = np.where(np.any(has_words, axis=0), score - wordless, np.nan)
        if len(self._pages):
            terms[PAGE] = np.where(
                among(numbers, self._pages), -WRITTEN * self.leads[0].scale, np.nan
            )
            score = score + np.nan_to_num(terms[PAGE])
        chances = self.chances(sums, found[[*self.probes.values(), *self.leads][0]].has_regions)
        confidence = self.confidence(numbers, chances)
        return Scored(unranked(ids, terms), score, confidence, lead, chances, sums)

    def score(self, numbers: np.ndarray, sums: Sums) -> np.ndarray:
        """It never falls as a lead's score rises, which lets a shortlist know when it is whole."""
        first, evidence = self.leads[0], self.evidence
        score = sums[self.steered[first]] + first.bias
        if not self.is_plain or any(evidence.matches.values()):
            shown = {leaf: self._odds(probe, sums) for leaf, probe in self.probes.items()}
            odds = evidence.order(numbers, shown)
            if self.backdrop:  # each name that a photo lacks costs it a cosine of 1
                score += first.scale * (1 - log_chance(odds) / log_chance(np.array(UNMET)))
            else:
                best = np.max([self._odds(each, sums) for each in self.leads], axis=0)
                odds += (not self.is_plain) * TIE_BREAK * (best - odds)
                score += (odds - self._odds(first, sums)) / self._lines[first][0]
        return score + first.scale * among(numbers, evidence.titled)

    def chances(self, sums: Sums, has_regions: np.ndarray) -> dict[Leaf, np.ndarray]:
        """That each photo shows each thing or scene of the query. Examples have no say."""
        return {
            leaf: probe.confidence.of(sums[probe] + probe.bias, has_regions)
            for leaf, probe in self.probes.items()
            if probe.confidence
        }

    def confidence(self, numbers: np.ndarray, chances: dict[Leaf, np.ndarray]) -> np.ndarray:
        if not self.is_calibrated:
            return np.full(len(numbers), np.nan)
        return self.evidence.confidence(numbers, chances)

    def _odds(self, probe: Probe, sums: Sums) -> np.ndarray:
        slope, intercept = self._lines[probe]
        return slope * sums[self.steered.get(probe, probe)] + intercept

    @cached_property
    def _lines(self) -> dict[Probe, tuple[float, float]]:
        return {probe: self.pixels.line(probe) for probe in self.probes.values()}

    @cached_property
    def _pages(self) -> np.ndarray:
        """Those that are lowered: all, if what best shows the query is a photo."""
        if not self.backdrop and len(pages := self.library.pages()):
            best = self.pixels.showing(self.leads[0].text, 0.5)[:1]
            if len(best) and not among(best, pages)[0]:
                return pages
        return np.empty(0, np.int64)
