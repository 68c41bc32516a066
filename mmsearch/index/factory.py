"""Indexes from users' FAISS factory strings."""

import faiss
import numpy as np
import torch

from mmsearch.errors import InputError
from mmsearch.index import gpu
from mmsearch.index.projection import Projection, centring
from mmsearch.index.rows import Rows

LEAST_SAMPLES, SAMPLES_A_LIST = 50_000, 40


def build_from_factory(
    factory: str, rows: Rows, typical_queries: np.ndarray | None, device: torch.device
) -> tuple[faiss.Index, np.ndarray]:
    """The index in CPU form, and the map of queries into it. RuntimeError if it cannot train."""
    index = empty_index(factory, rows.dimension)
    inverted = faiss.try_extract_index_ivf(index)
    if inverted is not None:
        inverted.cp.min_points_per_centroid = 1  # or FAISS prints its advice
    sample = rows.sample(max(LEAST_SAMPLES, SAMPLES_A_LIST * (inverted.nlist if inverted else 0)))
    projection = centring(sample, typical_queries, index.d)
    if gpus := gpu.usable_gpus(device):

        def fill_on_gpu() -> faiss.Index:
            filled = _fill(gpu.to_gpu(index, gpus[0]), rows, sample, projection, device)
            return gpu.to_cpu(filled)

        if (built := gpu.attempt(fill_on_gpu, f"Building {factory!r} on the CPU")) is not None:
            return built, projection.queries.numpy()
    return _fill(index, rows, sample, projection, torch.device("cpu")), projection.queries.numpy()


def _fill(
    index: faiss.Index, rows: Rows, sample: np.ndarray, projection: Projection, device: torch.device
) -> faiss.Index:
    index.train(projection.project(sample, device).cpu().numpy())
    for batch in rows.batches():
        index.add(projection.project(rows.extended(batch), device).cpu().numpy())
    return index


def empty_index(factory: object, dimension: int) -> faiss.Index:
    """With room for the bias, padded to the first width that its quantisers can split."""
    if isinstance(factory, str) and "IDMap" not in factory:
        first = dimension + 8 - dimension % 8
        for width in range(first, 2 * first + 1, 8):
            try:
                return faiss.index_factory(width, factory, faiss.METRIC_INNER_PRODUCT)
            except (RuntimeError, TypeError, ValueError, IndexError, MemoryError):
                continue
    raise InputError(
        f"index={factory!r} is not a FAISS factory string for inner products without IDMap, "
        "such as 'IVF1024,SQ8'. Correct it, or leave index= out."
    )
