"""From the reading of a query to its vectors, and to what the whole library says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.index.nearest import Nearest, joined
from mmsearch.index.part_ids import photo_of
from mmsearch.index.searcher import FIRST_TIER, Searcher
from mmsearch.models.confidence import Confidence
from mmsearch.models.scorer import Scorer
from mmsearch.ranking.words import Levels, Match, levels_of, settled
from mmsearch.search.reading import Reading
from mmsearch.search.steering import IMAGE_WEIGHT, Examples, away_from


@dataclass(frozen=True)
class Description:
    """A text as the model sees it."""

    vector: np.ndarray
    bias: float
    best: Nearest  # of the whole library, whatever the filter
    best_score: float
    confidence: Confidence | None


@dataclass(frozen=True)
class Query:
    reading: Reading
    wanted: Description
    unwanted: list[Description]
    steer: np.ndarray | None  # added to the wanted vector
    levels: Levels
    matches: list[Match] = field(default_factory=list)

    @property
    def is_by_example(self) -> bool:
        """With no sentence, the visual score is the plain cosine and nothing is reranked."""
        return not self.reading.description

    @property
    def vector(self) -> np.ndarray:
        return self.wanted.vector if self.steer is None else self.wanted.vector + self.steer


def understand(
    scorer: Scorer, searcher: Searcher, readings: Sequence[Reading], examples: Examples
) -> list[Query]:
    """All texts go through the model together, and each only once."""
    texts = [text for each in readings for text in (each.description, *each.unwanted)]
    described = describe(scorer, searcher, list(dict.fromkeys(texts)))
    queries = []
    for reading in readings:
        wanted, unwanted = described[reading.description], [described[t] for t in reading.unwanted]
        scale = float(np.linalg.norm(wanted.vector))
        steer = IMAGE_WEIGHT * (examples.towards + examples.away)
        steer += away_from(scorer, [each.vector for each in unwanted])
        levels = levels_of(wanted.confidence, wanted.best_score, scale)
        wants_photos = levels.is_present and not _is_best_a_page(reading, wanted.best)
        kept = (match for match in reading.matches if match.share or wants_photos)
        matches = [settled(match, wanted.confidence, wants_photos) for match in kept]
        own = scale * steer if steer.any() else None
        queries.append(Query(reading, wanted, unwanted, own, levels, matches))
    return queries


def _is_best_a_page(reading: Reading, best: Nearest) -> bool:
    first = photo_of(best.ids[np.argsort(-best.scores)[:1]])
    return reading.pages is not None and bool(among(first, reading.pages.numbers).any())


def by_example(scorer: Scorer, examples: Examples, unwanted: list[str]) -> Query:
    vectors = list(scorer.reconstruct(unwanted).vectors) if unwanted else []
    steer = examples.away + away_from(scorer, vectors) / IMAGE_WEIGHT
    wanted = Description(examples.towards, 0.0, joined([]), 1.0, None)
    own = steer if steer.any() else None
    return Query(Reading("", unwanted), wanted, [], own, levels_of(None, 1, 1))


def describe(scorer: Scorer, searcher: Searcher, texts: list[str]) -> dict[str, Description]:
    reconstruction = scorer.reconstruct(texts)
    found, photos = searcher.search(reconstruction.vectors, FIRST_TIER), max(1, searcher.count())
    described = {}
    for text, vector, bias, best in zip(
        texts, reconstruction.vectors, reconstruction.bias.tolist(), found, strict=True
    ):
        top = bias + (float(best.scores.max()) if len(best.scores) else 0)
        confidence = scorer.confidence(text, vector, top, photos)
        described[text] = Description(vector, bias, best, top, confidence)
    return described
