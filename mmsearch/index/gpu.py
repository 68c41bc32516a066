"""Copies of a snapshot's index on CUDA devices. What is stored is always the CPU form."""

import logging
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import faiss
import numpy as np
import torch

from mmsearch.index.rows import Rows

logger = logging.getLogger(__name__)

MOST = 2048  # FAISS's limit on both k and nprobe
SCRATCH_BYTES = 256 * 2**20  # FAISS would take 1.5 GB from the model
SPARE_BYTES = 2**30  # left for the model's batches
SHARD_ROWS = 2**20
OLDEST_CARD = (7, 0)  # on a lower compute capability, faiss-gpu's wheel aborts the process
# GPU indexes share resources that are not thread-safe: hold it to make, use and free them.
LOCK = threading.RLock()

Result = TypeVar("Result")


def attempt(work: Callable[[], Result], otherwise: str) -> Result | None:
    """`work` under the lock; None, with a warning, if the GPU cannot do it."""
    with LOCK:
        try:
            return work()
        except (RuntimeError, MemoryError) as error:
            # As text: the error's frames hold indexes, which must be freed before the lock is.
            logger.warning("%s. The GPU said: %s", otherwise, str(error))
            return None


class GpuCopy:
    """The only owner of an index on the GPUs, so that it too is freed under the lock."""

    def __init__(self, index: faiss.Index) -> None:
        self._owned = [index]
        weakref.finalize(self, _free, self._owned)

    def search(self, queries: np.ndarray, count: int, probes: int = 0) -> np.ndarray | None:
        """Rows, [queries, count], from so many inverted lists; None if the GPU cannot."""

        def run() -> np.ndarray:
            [index] = self._owned
            if probes:  # replicas take no parameters with a search
                space = getattr(faiss, "GpuParameterSpace", faiss.ParameterSpace)
                space().set_index_parameter(index, "nprobe", probes)
            return index.search(padded(queries, index.d), count)[1]

        return attempt(run, "Searching on the CPU")


def try_copy(make: Callable[[], faiss.Index]) -> GpuCopy | None:
    return attempt(lambda: GpuCopy(make()), "The index stays on the CPU")


def _free(owned: list[faiss.Index]) -> None:
    with LOCK:
        owned.clear()


def usable_gpus(device: torch.device) -> list[int]:
    """All of them for "cuda" and one for "cuda:1", if FAISS has kernels for them. Starts CUDA."""
    if device.type != "cuda":
        return []
    named = [each for each in range(faiss.get_num_gpus()) if device.index in (None, each)]
    return [each for each in named if torch.cuda.get_device_capability(each) >= OLDEST_CARD]


@cache
def _resources(number: int) -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(SCRATCH_BYTES)
    return resources


def to_gpu(index: faiss.Index, number: int) -> faiss.Index:
    """A copy. RuntimeError for a kind of index that GPUs do not have, or for want of memory.

    FAISS's cloner for several GPUs is no use: where this one raises, that one aborts the process
    or quietly returns a CPU index.
    """
    options = faiss.GpuClonerOptions()
    options.useFloat16 = True
    return faiss.index_cpu_to_gpu(_resources(number), number, index, options)


def to_cpu(index: faiss.Index) -> faiss.Index:
    return faiss.index_gpu_to_cpu(index)


def copies(index: faiss.Index, gpus: Sequence[int]) -> faiss.Index:
    return replicas([to_gpu(index, each) for each in gpus])


def replicas(parts: Sequence[faiss.Index]) -> faiss.Index:
    """One index that shares each batch of queries out between equal ones."""
    whole = faiss.IndexReplicas(parts[0].d, len(parts) > 1)  # threaded
    for part in parts:
        whole.addIndex(part)
    return whole


def flat_copy(rows: Rows, gpus: Sequence[int]) -> faiss.Index:
    """Every vector in half precision. GPUs have no FastScan, and a full scan is fast there."""
    empty = faiss.IndexFlatIP(rows.dimension + 8 - rows.dimension % 8)
    needed = 2 * empty.d * (len(rows) // len(gpus) + min(len(rows), SHARD_ROWS)) + SPARE_BYTES
    if any(torch.cuda.mem_get_info(each)[0] < needed for each in gpus):
        raise MemoryError(f"it needs {needed / 1e9:.1f} GB free on each GPU")
    return sharded(rows, [partial(to_gpu, empty, each) for each in gpus])


def sharded(rows: Rows, makers: Sequence[Callable[[], faiss.Index]]) -> faiss.Index:
    """The extended vectors, shared out between devices, each of which makes empty flat indexes.

    A device's share is split again because a large GPU index copies itself at every `add`.
    """
    mean = rows.sample(1024).mean(axis=0)  # half precision is spent on what tells vectors apart

    def fill(shard: faiss.Index, start: int, stop: int) -> faiss.Index:
        for batch in rows.batches(start, stop):
            shard.add(padded(rows.extended(batch) - mean, shard.d))
        return shard

    devices = []
    bounds = np.linspace(0, len(rows), len(makers) + 1).astype(int).tolist()
    for make, (start, stop) in zip(makers, pairwise(bounds), strict=True):
        runs = pairwise([*range(start, stop, SHARD_ROWS), stop])
        devices.append(_joined([fill(make(), *run) for run in runs], threaded=False))
    return _joined(devices, threaded=len(devices) > 1)


def _joined(shards: Sequence[faiss.Index], *, threaded: bool) -> faiss.Index:
    whole = faiss.IndexShards(shards[0].d, threaded, True)  # each numbers on from the last
    for shard in shards:
        whole.add_shard(shard)
    return whole


def padded(array: np.ndarray, width: int) -> np.ndarray:
    return np.pad(array, ((0, 0), (0, width - array.shape[1])))
