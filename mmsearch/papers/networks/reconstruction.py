"""A reconstruction for the networks that have none, so that an index can shortlist for them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.papers.networks.vocabulary import UNKNOWN

RANK, MOST_WORDS, CHUNK = 96, 4096, 2048
WORD_RIDGE, VISUAL_RIDGE = 1.0, 1.0  # times the mean variance
PHOTO_SPREAD = 0.5  # of photos' points, against sentences': words tell only part of a photo


class LinearReconstruction(nn.Module):
    """From a sentence's words to a point in a small projection of the visual space.

    I is minus half the squared distance from that point to the photo's.
    """

    words: Tensor
    offset: Tensor
    projection: Tensor

    def __init__(self, words: int, features: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.zeros(min(words, MOST_WORDS), RANK))
        self.register_buffer("offset", torch.zeros(RANK))
        self.register_buffer("projection", torch.zeros(features, RANK))

    def forward(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """[sentences, RANK]."""
        bags = bags_of_words(sentences, len(self.words)).to(self.words.device)
        return F.normalize(bags @ self.words - self.offset) * math.sqrt(RANK)


def bags_of_words(sentences: Sequence[Sequence[int]], words: int) -> Tensor:
    """Which of the commonest words each sentence has, at unit length: [sentences, words]."""
    known = [[word for word in sentence if UNKNOWN < word < words] for sentence in sentences]
    bags = torch.zeros(len(sentences), words)
    rows = [row for row, sentence in enumerate(known) for _ in sentence]
    bags[rows, [word for sentence in known for word in sentence]] = 1
    return F.normalize(bags)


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
