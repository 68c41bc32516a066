"""What is fitted once a paper's network is trained: its linear reconstruction and T's weight."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmsearch.datasets.dataset import Dataset, first_sentences
from mmsearch.models.scorer import Pairs, Scorer
from mmsearch.papers.networks.reconstruction import RANK, LinearReconstruction, bags_of_words

WORD_RIDGE, VISUAL_RIDGE = 1.0, 1.0  # times the mean variance
PHOTO_SPREAD = 0.5  # of photos' points, against sentences': words tell only part of a photo
CHUNK, WEIGHT_PHOTOS = 2048, 160


def fit_reconstruction(
    words: int, sentences: Sequence[Sequence[int]], v: Tensor, image_index: np.ndarray
) -> LinearReconstruction:
    """Ridge canonical correlation between bags of words and standardised vectors."""
    linear = LinearReconstruction(words, v.shape[1])
    known, count = len(linear.words), len(sentences)
    xx, xv, mean = torch.zeros(known, known), torch.zeros(known, v.shape[1]), torch.zeros(known)
    for start in range(0, count, CHUNK):
        bags = bags_of_words(sentences[start : start + CHUNK], known)
        sparse = bags.T.to_sparse()
        xx += sparse @ bags / count
        xv += sparse @ v[torch.from_numpy(image_index[start : start + CHUNK])] / count
        mean += bags.sum(0) / count
    word_root = _ridge_root(xx - mean.outer(mean), WORD_RIDGE)
    visual_root = _ridge_root(v.T @ v / len(v), VISUAL_RIDGE)
    solve = torch.linalg.solve_triangular
    whitened = solve(visual_root, solve(word_root, xv, upper=False).T, upper=False)
    left, correlations, right = torch.svd_lowrank(whitened, min(2 * RANK, *whitened.shape), 4)
    rank = min(RANK, len(correlations))
    linear.words[:, :rank] = solve(word_root.T, right * correlations, upper=True)[:, :rank]
    linear.offset[:] = mean @ linear.words
    linear.projection[:, :rank] = solve(visual_root.T, left * correlations, upper=True)[:, :rank]
    spread = (v @ linear.projection).norm(dim=1).mean().clamp(min=1e-6)
    linear.projection *= PHOTO_SPREAD * math.sqrt(RANK) / spread
    return linear


def _ridge_root(covariance: Tensor, ridge: float) -> Tensor:
    added = ridge * covariance.diagonal().mean() + 1e-6
    return torch.linalg.cholesky(covariance + added * torch.eye(len(covariance)))


def fit_text_weight(scorer: Scorer, validation: Dataset) -> float:
    """The w for which a softmax over I + w T, at its best temperature, best finds the matches."""
    sentences = [validation.sentences[n] for n in first_sentences(validation)[:WEIGHT_PHOTOS]]
    vectors = scorer.encoder.cached_images(validation.images[:WEIGHT_PHOTOS])
    visual = torch.from_numpy(scorer.visual_scores(vectors, scorer.reconstruct(sentences)))
    text = torch.from_numpy(scorer.likelihoods(Pairs.every(vectors, sentences)).text_score)
    if len(vectors) < 20 or not text.any():  # too little to fit, or a network that sees no photo
        return 1.0

    def loss(weight: float) -> float:
        scores = visual + weight * text.view_as(visual)
        logits = scores / scores.std() * torch.logspace(-0.5, 1.3, 19)[:, None, None]
        matches = (logits.log_softmax(1) + logits.log_softmax(2)).diagonal(dim1=1, dim2=2)
        return -matches.mean(1).max().item()

    return min(np.logspace(-2, 2, 41).tolist(), key=loss)
