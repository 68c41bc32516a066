"""The approximate pass over a large snapshot, which proposes rows to score exactly."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import faiss
import numpy as np
import torch

from mmsearch import forks
from mmsearch.index import gpu
from mmsearch.index.rows import Rows

logger = logging.getLogger(__name__)

FILTERED_SCAN = 1_000_000  # a filter may allow only photos that lie far from the query


def scan_size(total: int) -> float:
    """How many of so many vectors a query scans: 30% of 100,000, and 10% of a million.

    Far more than photo-to-photo searches need, because a sentence's best photos lie in many lists.
    """
    return max(30_000, 3.2 * total**0.75)


@dataclass(frozen=True)
class Selection:
    """The rows that a search may return."""

    mask: np.ndarray  # bool [rows]
    by_filter: bool = False  # and not only by removals

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def share(self) -> float:
        return self.count / len(self.mask)

    @cached_property
    def selector(self) -> faiss.IDSelector:
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))


class FirstPass:
    """A FAISS index, with a copy on the GPUs where there are any."""

    def __init__(
        self, index: faiss.Index, query_map: np.ndarray, rows: Rows, device: torch.device
    ) -> None:
        self.index = index
        self._query_map = torch.from_numpy(query_map)
        self._inverted = faiss.try_extract_index_ivf(index)
        self._fast_scan = isinstance(index, faiss.IndexIVFPQFastScan)
        self._setting_probes = forks.Lock()
        self.on_gpu = self._copy_to(gpus, rows) if (gpus := gpu.usable_gpus(device)) else None

    def candidates(
        self, queries: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> list[np.ndarray]:
        """For each extended query, at most `count` selected rows, from `breadth` times the lists.

        Most kinds of index reject or ignore a selector, so they are asked for more and sifted.
        """
        # In torch, whose threads are awake; NumPy's would compete with them for the cores.
        mapped = (torch.from_numpy(queries) @ self._query_map).numpy()
        more = count if selection.share == 1 else math.ceil(1.25 * count / selection.share)
        on_gpu: list[np.ndarray] = []
        if self.on_gpu is not None and more <= gpu.MOST:
            found = gpu.search(self.on_gpu, queries if self._fast_scan else mapped, more)
            on_gpu = [] if found is None else _sift(found, selection, count)
            if on_gpu and all(2 * len(each) >= count for each in on_gpu):
                return on_gpu
        probes = self._probes(breadth, selection)
        if self._fast_scan:
            options = faiss.SearchParametersIVF(nprobe=probes)
            if selection.share < 1:
                options.sel = selection.selector
            found = self.index.search(mapped, count, params=options)[1]
        else:
            with self._setting_probes:
                if self._inverted is not None:
                    self._inverted.nprobe = probes
                self._widen_graph_search(4 * (probes or more))
                found = self.index.search(mapped, min(more, self.index.ntotal))[1]
        return _sift(found, selection, count)

    def _widen_graph_search(self, width: int) -> None:
        """HNSW stops after 16 neighbours unless told otherwise, however many are asked for."""
        name = "efSearch" if self._inverted is None else "quantizer_efSearch"
        with suppress(RuntimeError):  # it has no graph
            faiss.ParameterSpace().set_index_parameter(self.index, name, width)

    def _probes(self, breadth: int = 1, selection: Selection | None = None) -> int:
        if self._inverted is None:
            return 0
        total, lists = self.index.ntotal, self._inverted.nlist
        scanned = breadth * scan_size(total)
        if selection is not None:
            scanned = max(scanned / selection.share, FILTERED_SCAN * selection.by_filter)
        return min(lists, math.ceil(lists * scanned / total))

    def _copy_to(self, gpus: list[int], rows: Rows) -> faiss.Index | None:
        try:
            with gpu.LOCK:
                if self._fast_scan:
                    return gpu.flat_copy(rows, gpus)
                if self._inverted is not None:
                    self._inverted.nprobe = min(self._probes(), gpu.MOST)
                return gpu.replicas([gpu.to_gpu(self.index, each) for each in gpus])
        except (RuntimeError, MemoryError) as error:
            logger.warning("The index stays on the CPU, as the GPU cannot hold it: %s", error)
            return None


def _sift(found: np.ndarray, selection: Selection, count: int) -> list[np.ndarray]:
    return [rows[(rows >= 0) & selection.mask[rows]][:count] for rows in found]
