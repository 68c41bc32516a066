"""The first pass on a FAISS index, with a copy on the GPUs where there are any."""

import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import faiss
import numpy as np
import torch

from mmsearch.index import gpu
from mmsearch.index.factory import build_from_factory
from mmsearch.index.first_pass import Recipe, Selection
from mmsearch.index.quantised import build_quantised
from mmsearch.index.rows import Rows
from mmsearch.runtime import forks

logger = logging.getLogger(__name__)

FILTERED_SCAN = 1_000_000  # a filter may allow only photos that lie far from the query


def scan_size(total: int) -> float:
    """How many of so many vectors a query scans: 30% of 100,000, and 10% of a million.

    Far more than photo-to-photo searches need, because a sentence's best photos lie in many lists.
    """
    return max(30_000, 3.2 * total**0.75)


def write_index(file: BinaryIO, recipe: Recipe, rows: Rows) -> np.ndarray:
    """Returns the map of queries into it."""
    index, query_map = _build(recipe, rows)
    try:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    except RuntimeError as error:  # how FAISS passes on the file's own error
        raise OSError("cannot write the index") from error
    return query_map


def read_index(path: Path, query_map: np.ndarray, rows: Rows, device: torch.device) -> "FaissPass":
    with path.open("rb") as file:  # FAISS cannot open every path on Windows
        index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
    return FaissPass(index, query_map, rows, device)


class FaissPass:
    def __init__(
        self, index: faiss.Index, query_map: np.ndarray, rows: Rows, device: torch.device
    ) -> None:
        self.index = index
        self._query_map = torch.from_numpy(query_map)
        self._inverted = faiss.try_extract_index_ivf(index)
        self._fast_scan = isinstance(index, faiss.IndexIVFPQFastScan)
        self._setting_probes = forks.Lock()
        self.on_gpu: gpu.GpuCopy | None = None
        if gpus := gpu.usable_gpus(device):
            self.on_gpu = gpu.try_copy(
                lambda: gpu.flat_copy(rows, gpus) if self._fast_scan else gpu.copies(index, gpus)
            )

    def candidates(
        self, queries: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> list[np.ndarray]:
        """For each extended query, at most `count` selected rows, from `breadth` times the lists.

        Most kinds of index reject or ignore a selector, so they are asked for more and sifted.
        """
        # In torch, whose threads are awake; NumPy's would compete with them for the cores.
        mapped = (torch.from_numpy(queries) @ self._query_map).numpy()
        more = count if selection.share == 1 else math.ceil(1.25 * count / selection.share)
        probes = self._probes(breadth, selection)
        asked, gpu_probes = (queries, 0) if self._fast_scan else (mapped, probes)
        if self.on_gpu is not None and max(more, gpu_probes) <= gpu.MOST:
            found = self.on_gpu.search(asked, more, gpu_probes)
            on_gpu = [] if found is None else _sift(found, selection, count)
            if on_gpu and all(2 * len(each) >= count for each in on_gpu):
                return on_gpu
        if self._fast_scan:
            options = faiss.SearchParametersIVF(nprobe=probes)
            if selection.share < 1:
                options.sel = faiss.IDSelectorBitmap(selection.bitmap)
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

    def _probes(self, breadth: int, selection: Selection) -> int:
        if self._inverted is None:
            return 0
        total, lists = self.index.ntotal, self._inverted.nlist
        scanned = breadth * scan_size(total) / selection.share
        scanned = max(scanned, FILTERED_SCAN * selection.by_filter)
        return min(lists, math.ceil(lists * scanned / total))


def _sift(found: np.ndarray, selection: Selection, count: int) -> list[np.ndarray]:
    return [rows[(rows >= 0) & selection.mask[rows]][:count] for rows in found]


def _build(recipe: Recipe, rows: Rows) -> tuple[faiss.Index, np.ndarray]:
    queries = recipe.scoring.typical_queries()
    if recipe.factory is not None:
        try:
            return build_from_factory(recipe.factory, rows, queries, recipe.device)
        except RuntimeError as error:
            message = "Using the automatic index: %r cannot be built on %d vectors: %s"
            logger.warning(message, recipe.factory, len(rows), error)
    try:
        return build_quantised(rows, queries, recipe.device)
    except torch.OutOfMemoryError:
        logger.warning("Building the index on the CPU, as the GPU is out of memory.")
        return build_quantised(rows, queries, torch.device("cpu"))
