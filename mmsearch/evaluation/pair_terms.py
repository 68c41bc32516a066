"""T and I for every pair of a data set, and the ways in which the papers combine them."""

from dataclasses import dataclass

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.ranks import twins_of
from mmsearch.method import Terms, total
from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.runtime.progress import progress_bar

PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True)
class PairTerms:
    """Arrays of [images, sentences]."""

    visual_score: np.ndarray  # with the region term
    log_likelihood: np.ndarray
    text_score: np.ndarray
    weight: np.ndarray


def score_every_pair(
    scorer: Scorer, data: Dataset, vectors: np.ndarray, direction: Direction = "both"
) -> PairTerms:
    terms = np.empty((3, len(vectors), len(data.sentences)), np.float32)
    size = max(PAIRS_AT_ONCE // len(data.sentences), 32)
    with progress_bar("Scoring", total=terms[0].size, unit="pair") as bar:
        for start in range(0, len(vectors), size):
            pairs = Pairs.every(vectors[start : start + size], data.sentences)
            part = scorer.likelihoods(pairs, direction)
            stacked = np.stack([part.log_likelihood, part.text_score, part.weight])
            terms[:, start : start + size] = stacked.reshape(3, -1, len(data.sentences))
            bar.update(len(pairs.photo_index))
    tied = (tie_twins(term, data, vectors) for term in terms)
    return PairTerms(total(visual_terms(scorer, data)), *tied)


def visual_terms(scorer: Scorer, data: Dataset) -> Terms:
    """I, and the region term if the model has one."""
    vectors, regions = scorer.encoder.images_with_regions(data.images, cache=True)
    terms = scorer.visual_terms(vectors, regions, scorer.reconstruct(data.sentences, cache=True))
    return {name: tie_twins(term, data, vectors) for name, term in terms.items()}


def tie_twins(scores: np.ndarray, data: Dataset, vectors: np.ndarray) -> np.ndarray:
    """Give repeated photos and sentences the same scores, so that rounding breaks no tie."""
    return scores[np.ix_(twins_of([row.tobytes() for row in vectors]), twins_of(data.sentences))]


def concatenate(scores: np.ndarray, image_index: np.ndarray) -> np.ndarray:
    """Each photo's sentences as one annotation: the mean of their scores, [images, images].

    A model starts afresh after each sentence's end, so the log-likelihood of a concatenation
    is the sum of its parts'.
    """
    groups = (scores[:, image_index == image] for image in range(len(scores)))
    return np.stack([group.mean(1, dtype=np.float64) for group in groups], 1)


def normalise_over_retrieval_set(log_likelihood: np.ndarray) -> np.ndarray:
    """Chen & Zitnick's T (section 4.4): log P(s | image) / sum over images of P(s | image)."""
    return log_likelihood - np.logaddexp.reduce(log_likelihood.astype(np.float64), axis=0)


def combine(
    pairs: PairTerms, image_index: np.ndarray, *, terms: str, prior: str, concatenated: bool
) -> np.ndarray:
    """The matrix to rank by, for `terms` "T" or "T+I"."""

    def pooled(scores: np.ndarray) -> np.ndarray:
        return concatenate(scores, image_index) if concatenated else scores

    if prior == "retrieval_set":
        counts = np.bincount(image_index) if concatenated else 1
        text = normalise_over_retrieval_set(pooled(pairs.log_likelihood) * counts) / counts
    else:
        text = pooled(pairs.text_score)
    if terms == "T":
        return text
    return pooled(pairs.visual_score) + pooled(pairs.weight) * text
