"""The automatic index of a large snapshot: inverted lists of 4-bit product codes (FastScan)."""

import math

import faiss
import numpy as np
import torch
from torch import Tensor

from mmsearch.index.projection import Projection, principal_axes
from mmsearch.index.rows import Rows
from mmsearch.runtime.devices import choose_dtype

WIDTH = 512  # axes kept; each pair gets 4 bits, so a vector takes 128 bytes
SAMPLES_A_LIST, CODEBOOK_SAMPLES, ITERATIONS = 32, 4096, 8


def build_quantised(
    rows: Rows, typical_queries: np.ndarray | None, device: torch.device
) -> tuple[faiss.Index, np.ndarray]:
    """The index, and the map of queries into it.

    The matrix products run in torch, on `device`. On a CPU that is several times faster than
    FAISS's own training and adding, which go through the old OpenBLAS in faiss-gpu's wheel.
    """
    lists = 3 * math.isqrt(len(rows))
    width = min(WIDTH, 8 * math.ceil((rows.dimension + 1) / 4))  # with few axes, 4 bits each
    sample = rows.sample(lists * SAMPLES_A_LIST)
    projection = _pair_axes(principal_axes(sample, typical_queries, width))
    points = projection.project(sample, device)
    centroids = _k_means(points, lists)
    residuals = points[:CODEBOOK_SAMPLES] - centroids[_assign(points[:CODEBOOK_SAMPLES], centroids)]
    del sample, points

    coarse = faiss.IndexFlatIP(width)
    coarse.add(centroids.cpu().numpy())
    plain = faiss.IndexIVFPQ(coarse, width, lists, width // 2, 4, faiss.METRIC_INNER_PRODUCT)
    plain.pq.cp.niter, plain.pq.cp.min_points_per_centroid = ITERATIONS, 1
    plain.pq.train(residuals.cpu().numpy())
    plain.is_trained = True
    for batch in rows.batches():
        points = projection.project(rows.extended(batch), device)
        nearest = _assign(points, centroids)
        residuals = points - centroids[nearest]
        if device.type == "cpu":
            codes = plain.pq.compute_codes(residuals.numpy())
        else:
            codes = product_codes(residuals, plain.pq)
        list_bytes = nearest.cpu().numpy().astype("<i8")[:, None].view(np.uint8)
        entries = np.hstack([list_bytes[:, : plain.coarse_code_size()], codes])
        plain.add_sa_codes(entries, np.arange(batch.start, batch.stop))
    packed = faiss.IndexIVFPQFastScan(plain)
    packed.orig_invlists, packed.referenced_objects = None, [coarse]  # it outlives `plain`
    return packed, projection.queries.numpy()


def product_codes(residuals: Tensor, quantiser: faiss.ProductQuantizer) -> np.ndarray:
    """`quantiser.compute_codes`, which FAISS has only for the CPU, on the residuals' device."""
    books = torch.from_numpy(faiss.vector_to_array(quantiser.centroids)).to(residuals.device)
    pairs = residuals.view(len(residuals), quantiser.M, 1, 2)
    codes = (pairs - books.view(quantiser.M, 16, 2)).square_().sum(3).argmin(2).to(torch.uint8)
    return (codes[:, 0::2] | codes[:, 1::2] << 4).cpu().numpy()


def _pair_axes(projection: Projection) -> Projection:
    """Put the strongest axis beside the weakest, and so on, so that it gets most of their bits."""
    strong, weak = torch.arange(projection.vectors.shape[1]).chunk(2)
    order = torch.stack([strong, weak.flip(0)], dim=1).flatten()
    return Projection(projection.mean, projection.vectors[:, order], projection.queries[:, order])


def _k_means(points: Tensor, count: int) -> Tensor:
    centroids = points[:count]
    for _ in range(ITERATIONS):
        nearest = _assign(points, centroids)
        sizes = torch.bincount(nearest, minlength=count)[:, None]
        sums = torch.zeros_like(centroids).index_add_(0, nearest, points)
        centroids = torch.where(sizes > 0, sums / sizes, centroids)
    return centroids


def _assign(points: Tensor, centroids: Tensor) -> Tensor:
    """The nearest centroid, in half precision where that is fast: a near miss costs nothing."""
    dtype = choose_dtype(points.device)
    columns, offsets = centroids.to(dtype).T, centroids.square().sum(1) / 2
    parts = ((part.to(dtype) @ columns).float().sub_(offsets) for part in points.split(1024))
    if points.device.type == "cpu":  # where only NumPy's argmax is vectorised
        return torch.cat([torch.from_numpy(part.numpy().argmax(1)) for part in parts])
    return torch.cat([part.argmax(1) for part in parts])
