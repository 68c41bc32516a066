"""The approximate pass over a large snapshot, which proposes rows to score exactly.

Its back ends share the maps that prepare vectors for a quantiser, and k-means.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor

from mmsearch.index.nearest import extend_queries
from mmsearch.index.rows import Rows
from mmsearch.index.snapshot_files import Arrays
from mmsearch.index.source import Scoring
from mmsearch.runtime import forks
from mmsearch.runtime.devices import choose_dtype

# On macOS the wheels of torch and FAISS each bring a libomp, and a process that starts both is
# ended (pytorch/pytorch#149201). Even limiting FAISS to one thread starts it, so it is not loaded.
BACKEND = "torch" if sys.platform == "darwin" else "faiss"
# What an index should expect beside typical sentences, relative to them.
SHARE_OF_PHOTO_QUERIES, SHARE_OF_ANY_QUERY = 0.3, 0.5
ITERATIONS = 8
SMALLEST_CLUSTER = 4  # the centroid of fewer would give a photo away after it is erased


@dataclass(frozen=True)
class Recipe:
    """How a collection's snapshots are made."""

    scoring: Scoring
    factory: str | None
    device: torch.device


@dataclass(frozen=True)
class Selection:
    """The rows that a search may return."""

    mask: np.ndarray  # bool [rows]
    by_filter: bool = False  # and not only by removals

    @forks.cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def share(self) -> float:
        return self.count / len(self.mask)

    @forks.cached_property
    def bitmap(self) -> np.ndarray:
        return np.packbits(self.mask, bitorder="little")


class FirstPass(Protocol):
    def candidates(
        self, queries: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> list[np.ndarray]:
        """For each extended query, at most `count` selected rows. More `breadth` misses fewer."""


class Backend(Protocol):
    """The module faiss_pass or torch_pass."""

    def write_index(self, folder: Path, recipe: Recipe, rows: Rows) -> Arrays:
        """Returns `query_map`, which maps queries into the index."""

    def read_index(
        self, folder: Path, query_map: np.ndarray, rows: Rows, device: torch.device
    ) -> FirstPass: ...

    def products_with_signs(self, query: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """From packed bits, [codes, bytes], to their inner products with the query, as ±1."""


def backend() -> Backend:
    """Imported on first use, since a small collection needs none."""
    return cast(Backend, import_module(f"mmsearch.index.{BACKEND}_pass"))


def check_factory(factory: object, dimension: int) -> None:
    """Refuse an `index=` that FAISS cannot build. Without FAISS it is only stored, for others."""
    if BACKEND == "faiss":
        from mmsearch.index.faiss_pass import empty_index

        empty_index(factory, dimension)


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


def _scale(size: int, typical_queries: np.ndarray | None) -> Tensor:
    """[size, 1]. Beside queries of length 100, a bias of 100 weighs as much as a unit vector."""
    scale = torch.ones(size, 1, dtype=torch.float64)
    if typical_queries is not None:
        scale[-1] = float(np.linalg.norm(typical_queries, axis=1).mean())
    return scale


def k_means(points: Tensor, count: int) -> Tensor:
    """At most `count` centroids of points that are in random order."""
    centroids = points[:count]
    for _ in range(ITERATIONS):
        nearest = nearest_centroids(points, centroids)
        sizes = torch.bincount(nearest, minlength=len(centroids))
        sums = torch.zeros_like(centroids).index_add_(0, nearest, points)
        centroids = torch.where(sizes[:, None] > 0, sums / sizes[:, None], centroids)
    kept = centroids[sizes >= SMALLEST_CLUSTER]
    return kept if len(kept) else torch.zeros_like(points[:1])


def nearest_centroids(points: Tensor, centroids: Tensor) -> Tensor:
    """The nearest centroid, in half precision where that is fast: a near miss costs nothing."""
    dtype = choose_dtype(points.device)
    columns, offsets = centroids.to(dtype).T, centroids.square().sum(1) / 2
    parts = ((part.to(dtype) @ columns).float().sub_(offsets) for part in points.split(1024))
    if points.device.type == "cpu":  # where only NumPy's argmax is vectorised
        return torch.cat([torch.from_numpy(part.numpy().argmax(1)) for part in parts])
    return torch.cat([part.argmax(1) for part in parts])
