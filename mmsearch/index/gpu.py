"""Copies of a snapshot's index on CUDA devices. What is stored is always the CPU form."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import faiss
import numpy as np
import torch

from mmsearch.index.rows import Rows

logger = logging.getLogger(__name__)

MOST = 2048  # FAISS's limit on both k and nprobe
SCRATCH_BYTES = 256 * 2**20  # FAISS would take 1.5 GB from the model
LOCK = threading.RLock()  # GPU indexes and their shared resources are not thread-safe


def usable_gpus(device: torch.device) -> list[int]:
    """All of them for "cuda", one for "cuda:1", and none if FAISS was built without."""
    if device.type != "cuda":
        return []
    return [each for each in range(faiss.get_num_gpus()) if device.index in (None, each)]


@cache
def _resources(number: int) -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(SCRATCH_BYTES)
    return resources


def to_gpus(index: faiss.Index, gpus: Sequence[int]) -> faiss.Index:
    """A copy, split between the GPUs. RuntimeError for a kind of index that they do not have."""
    options = faiss.GpuMultipleClonerOptions()
    options.shard, options.useFloat16 = True, True
    resources = [_resources(each) for each in gpus]
    return faiss.index_cpu_to_gpu_multiple_py(resources, index, options, gpus)


def fill_shards(shards: Sequence[faiss.Index], rows: Rows) -> faiss.Index:
    """One index over empty flat `shards`, each of which gets a run of the extended vectors.

    They are filled apart because IndexShards takes only one `add`, of everything at once.
    """
    mean = rows.sample(1024).mean(axis=0)  # half precision is spent on what tells vectors apart
    whole = faiss.IndexShards(shards[0].d, len(shards) > 1, True)  # threaded, successive ids
    bounds = np.linspace(0, len(rows), len(shards) + 1).astype(int).tolist()
    for shard, (start, stop) in zip(shards, pairwise(bounds), strict=True):
        for batch in rows.batches(start, stop):
            shard.add(padded(rows.extended(batch) - mean, shard.d))
        whole.add_shard(shard)
    return whole


def flat_copy(rows: Rows, gpus: Sequence[int]) -> faiss.Index:
    """Every vector in half precision. GPUs have no FastScan, and a full scan is fast there."""
    empty = faiss.IndexFlatIP(rows.dimension + 8 - rows.dimension % 8)
    return fill_shards([to_gpus(empty, [each]) for each in gpus], rows)


def padded(array: np.ndarray, width: int) -> np.ndarray:
    return np.pad(array, ((0, 0), (0, width - array.shape[1])))


def search(index: faiss.Index, queries: np.ndarray, count: int) -> np.ndarray | None:
    """Rows, [queries, count]; None, with a warning, if the GPU is out of memory."""
    try:
        with LOCK:
            return index.search(padded(queries, index.d), count)[1]
    except (RuntimeError, MemoryError) as error:
        logger.warning("Searching on the CPU, as the GPU cannot: %s", error)
        return None
