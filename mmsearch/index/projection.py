"""Linear maps that prepare vectors and queries for a quantiser and keep their inner products."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# What an index should expect beside typical sentences, relative to them.
SHARE_OF_PHOTO_QUERIES, SHARE_OF_ANY_QUERY = 0.3, 0.5


@dataclass(frozen=True)
class Projection:
    """For extended vectors x and queries q, q·x ≈ (q @ queries)·project(x) + a constant of q."""

    mean: Tensor  # [dimension + 1]
    vectors: Tensor  # [dimension + 1, width]
    queries: Tensor  # [dimension + 1, width]

    def project(self, extended: np.ndarray, device: torch.device) -> Tensor:
        centred = torch.from_numpy(extended).to(device) - self.mean.to(device)
        return centred @ self.vectors.to(device)


def centring(sample: np.ndarray, typical_queries: np.ndarray | None, width: int) -> Projection:
    """Only centre, bring the bias to the scale of the vectors, and pad with zeros."""
    scale = _scale(sample.shape[1], typical_queries).float()
    padding = torch.eye(sample.shape[1], width, dtype=torch.float32)
    return Projection(torch.from_numpy(sample).mean(0), padding / scale, padding * scale)


def principal_axes(
    sample: np.ndarray, typical_queries: np.ndarray | None, width: int
) -> Projection:
    """The `width` axes along which scores vary most, in descending order.

    Sentences lie far from photos and ask about few of the directions in which photos differ.
    If M = W Wᵀ is the queries' second moment, an error e in a vector costs |e W|² in squared score.
    So the axes are those of x W, where plain Euclidean quantisers minimise the right thing.
    """
    size = sample.shape[1]
    scale = _scale(size, typical_queries)
    mean = torch.from_numpy(sample).mean(0)
    centred = (torch.from_numpy(sample) - mean) / scale.T.float()
    spread = (centred.T @ centred).double() / len(sample)
    moment = SHARE_OF_ANY_QUERY * torch.eye(size, dtype=torch.float64) / size
    moment += SHARE_OF_PHOTO_QUERIES * spread / spread.trace().clamp(min=1e-30)
    if typical_queries is not None:
        queries = torch.from_numpy(extend_queries(typical_queries, biased=True)) * scale.T
        moment += queries.T @ queries / queries[:, :-1].square().sum()
    weights = torch.linalg.cholesky(moment)
    axes = torch.linalg.eigh(weights.T @ spread @ weights).eigenvectors.flip(1)
    axes = axes @ torch.eye(size, width, dtype=torch.float64)  # cut, or pad with zeros
    inverse = torch.linalg.solve_triangular(weights.T, axes, upper=True)
    return Projection(mean, (weights @ axes / scale).float(), (inverse * scale).float())


def extend_queries(queries: np.ndarray, *, biased: bool) -> np.ndarray:
    return np.column_stack([queries, np.full(len(queries), biased)]).astype(np.float32)


def _scale(size: int, typical_queries: np.ndarray | None) -> Tensor:
    """[size, 1]. Beside queries of length 100, a bias of 100 weighs as much as a unit vector."""
    scale = torch.ones(size, 1, dtype=torch.float64)
    if typical_queries is not None:
        scale[-1] = float(np.linalg.norm(typical_queries, axis=1).mean())
    return scale
