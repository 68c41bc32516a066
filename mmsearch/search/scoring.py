"""A query that has been parsed, and the cheap terms and the confidence that it gives any photo."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.index.part_ids import photo_of
from mmsearch.method import LOGIC, PAGE, REGION, STEERING, VISUAL, WORDS
from mmsearch.query.combine import UNMET, Evidence, log_chance
from mmsearch.query.library import Library
from mmsearch.query.tree import And, Leaf, Node, Shows
from mmsearch.ranking.ranking import Ranking, missing, unranked
from mmsearch.runtime.forks import cached_property
from mmsearch.search.pixels import Pixels, Probe

ANY_PHOTO = "a photo"
NO_WORDS = And(())  # the tree of a search by example alone
NOBODY = -1  # the number of a photo that the catalogue says nothing about
WRITTEN = 0.05  # in cosines: the encoder reads too, and takes a page that says "dog" for a dog
TIE_BREAK = 0.01  # the pixels still order the photos that a name alone would make equal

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
    """Its leads are what the index is asked for: the things and scenes that it wants.

    If it wants none, the lead is the `example` or else its names, and only orders the photos.
    """

    pixels: Pixels
    library: Library
    tree: Node
    example: Probe | None
    steer: np.ndarray | None  # what examples add to a lead of unit length

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.tree, self.library)

    @cached_property
    def wanted(self) -> list[str]:
        things = (leaf for leaf, is_wanted in self.tree.leaves() if is_wanted)
        return [leaf.text for leaf in dict.fromkeys(things) if isinstance(leaf, Shows)]

    @cached_property
    def probes(self) -> dict[Leaf, Probe]:
        return {leaf: self.pixels.probes([leaf.text])[0] for leaf in self.evidence.matches}

    @cached_property
    def leads(self) -> list[Probe]:
        names = " ".join(leaf.text for leaf, is_wanted in self.tree.leaves() if is_wanted)
        texts = self.wanted or [names or ANY_PHOTO]
        return [self.example] if self.example else self.pixels.probes(texts)

    @cached_property
    def steered(self) -> dict[Probe, Probe]:
        if self.steer is None:
            return {lead: lead for lead in self.leads}
        return {p: replace(p, vector=p.vector + p.scale * self.steer) for p in self.leads}

    @cached_property
    def is_plain(self) -> bool:
        """That it is one description or an example, and no logic."""
        return isinstance(self.tree, Shows) or self.tree is NO_WORDS

    def scored(self, ids: np.ndarray) -> Scored:
        """In the order given."""
        probes = dict.fromkeys([*self.leads, *self.probes.values(), *self.steered.values()])
        found, numbers = {each: self.pixels.score(each, ids) for each in probes}, photo_of(ids)
        sums = {probe: each.scores.astype(float) for probe, each in found.items()}
        odds = [self._odds(each, sums) for each in self.leads] if self.leads[1:] else [0 * ids]
        lead, first = np.argmax(odds, axis=0), self.leads[0]
        by_lead = {VISUAL: [found[each].visual + np.float32(each.bias) for each in self.leads]}
        if first.regions:
            by_lead[REGION] = [found[each].region for each in self.leads]
        if self.steer is not None:
            by_lead[STEERING] = [sums[self.steered[each]] - sums[each] for each in self.leads]
        terms = {name: np.array(each)[lead, np.arange(len(ids))] for name, each in by_lead.items()}
        score = wordless = self.score(np.full(len(ids), NOBODY), sums)
        if not self.is_plain:
            terms[LOGIC] = wordless - sum(terms.values())
        if has_words := [among(numbers, each) for each in self.evidence.sets]:
            score = self.score(numbers, sums)
            terms[WORDS] = np.where(np.any(has_words, axis=0), score - wordless, np.nan)
        if len(self._pages):
            terms[PAGE] = np.where(among(numbers, self._pages), -WRITTEN * first.scale, np.nan)
            score = score + np.nan_to_num(terms[PAGE])
        confidence, chances = self.confidence(numbers, sums, found[first].has_regions)
        return Scored(unranked(ids, terms), score, confidence, lead, chances, sums)

    def score(self, numbers: np.ndarray, sums: Sums) -> np.ndarray:
        """It never falls as a lead's score rises, which lets a shortlist know when it is whole."""
        first = self.leads[0]
        score = sums[self.steered[first]] + first.bias
        if self.is_plain and not self.evidence.sets:
            return score
        shown = {leaf: self._odds(probe, sums) for leaf, probe in self.probes.items()}
        odds = self.evidence.order(numbers, shown)
        if not self.wanted:  # each name that a photo lacks costs it a cosine of 1
            return score + first.scale * (1 - log_chance(odds) / log_chance(np.array(UNMET)))
        if not self.is_plain:
            odds += TIE_BREAK * (np.max([self._odds(p, sums) for p in self.leads], axis=0) - odds)
        return score + (odds - self._odds(first, sums)) / self._lines[first][0]

    def confidence(
        self, numbers: np.ndarray, sums: Sums, has_regions: np.ndarray | bool
    ) -> tuple[np.ndarray, dict[Leaf, np.ndarray]]:
        """For the whole query, and for each of its things and scenes. Examples have no say."""
        if not self.leads[0].confidence:
            return missing(len(numbers)), {}
        chances = {
            leaf: probe.confidence.of(sums[probe] + probe.bias, has_regions)
            for leaf, probe in self.probes.items()
            if probe.confidence
        }
        return self.evidence.confidence(numbers, chances), chances

    def _odds(self, probe: Probe, sums: Sums) -> np.ndarray:
        slope, intercept = self._lines[probe]
        return slope * sums[self.steered.get(probe, probe)] + intercept

    @cached_property
    def _lines(self) -> dict[Probe, tuple[float, float]]:
        return {probe: self.pixels.line(probe) for probe in self.probes.values()}

    @cached_property
    def _pages(self) -> np.ndarray:
        """Those that are lowered: all, if what best shows the query is a photo, and else none."""
        if len(pages := self.library.pages()) and self.wanted:
            best = self.pixels.showing(self.wanted[0], 0.5)
            return pages if len(best) and best[0] not in pages else pages[:0]
        return pages[:0]
