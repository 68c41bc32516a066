"""The first pass on a FAISS index, with a copy on the GPUs where there are any.

An index is stored empty, beside a file of its rows' codes, in which a photo can be erased.
"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import faiss
import numpy as np
import torch
from faiss.contrib.inspect_tools import get_invlist
from torch import Tensor

from mmsearch.errors import InputError
from mmsearch.index import gpu
from mmsearch.index.first_pass import (
    ITERATIONS,
    Projection,
    Recipe,
    Selection,
    centring,
    k_means,
    nearest_centroids,
    principal_axes,
)
from mmsearch.index.rows import RowFile, Rows, as_records
from mmsearch.index.snapshot_files import CODES, INDEX, Arrays, durable
from mmsearch.runtime import forks

logger = logging.getLogger(__name__)

FILTERED_SCAN = 1_000_000  # a filter may allow only photos that lie far from the query
WIDTH = 512  # axes that the automatic index keeps; each pair gets 4 bits
SAMPLES_A_LIST, CODEBOOK_SAMPLES = 32, 4096
FACTORY_SAMPLES, FACTORY_SAMPLES_A_LIST = 50_000, 40
QUERY_BITS = 4
# Other kinds, such as graphs, are stored whole.
WITH_PLAIN_CODES = (
    *(faiss.IndexFlat, faiss.IndexFlatIP, faiss.IndexScalarQuantizer, faiss.IndexPQ),
    *(faiss.IndexIVFFlat, faiss.IndexIVFScalarQuantizer, faiss.IndexIVFPQ, faiss.IndexIVFRaBitQ),
)


def scan_size(total: int) -> float:
    """How many of so many vectors a query scans: 30% of 100,000, and 10% of a million.

    Far more than photo-to-photo searches need, because a sentence's best photos lie in many lists.
    """
    return max(30_000, 3.2 * total**0.75)


def products_with_signs(query: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The query is rounded to a few bits, and each plane of those is one Hamming distance."""
    levels, bits = 2**QUERY_BITS, np.arange(QUERY_BITS)
    step = 2 * max(np.abs(query).max(), 1e-30) / levels
    rounded = np.clip(query / step + levels / 2, 0, levels - 1).astype(np.uint8)
    planes = np.packbits(rounded >> bits[:, None] & 1, axis=1)
    weights = (step * 2.0**bits).astype(np.float32)

    def products(codes: np.ndarray) -> np.ndarray:
        distances = np.empty((len(planes), len(codes)), np.int32)
        pointers = faiss.swig_ptr(planes), faiss.swig_ptr(codes)
        faiss.hammings(*pointers, len(planes), *codes.shape, faiss.swig_ptr(distances))
        return np.einsum("p,pc->c", weights, len(query) / 2 - distances.astype(np.float32))

    return products


def write_index(folder: Path, recipe: Recipe, rows: Rows) -> Arrays:
    index, query_map = _build(recipe, rows)
    if type(holder := _holder_of_codes(index)) in WITH_PLAIN_CODES:
        codes = _codes(holder)
        index.reset()
        with durable(folder / CODES) as file:
            for batch in rows.batches():
                file.write(as_records(codes[batch]).data)
    with durable(folder / INDEX) as file:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        except RuntimeError as error:  # how FAISS passes on the file's own error
            raise OSError("cannot write the index") from error
    return {"query_map": np.ascontiguousarray(query_map)}


def read_index(
    folder: Path, query_map: np.ndarray, rows: Rows, device: torch.device
) -> "FaissPass":
    with (folder / INDEX).open("rb") as file:  # FAISS cannot open every path on Windows
        index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
    if not index.ntotal:
        holder = _holder_of_codes(index)
        codes = RowFile(folder / CODES, rows.ids, holder.sa_code_size(), np.uint8)
        for batch in rows.batches():
            holder.add_sa_codes(np.ascontiguousarray(codes[batch]))
        index.ntotal = len(rows)
    if type(index) is faiss.IndexIVFPQ and index.pq.nbits == 4:
        plain, index = index, faiss.IndexIVFPQFastScan(index)
        plain.own_fields, index.own_fields = False, True  # it takes the centroids,
        index.orig_invlists, index.referenced_objects = None, []  # and outlives `plain`
    return FaissPass(index, query_map, rows, device)


def _holder_of_codes(index: faiss.Index) -> faiss.Index:
    return faiss.downcast_index(
        index.index if isinstance(index, faiss.IndexPreTransform) else index
    )


def _codes(index: faiss.Index) -> np.ndarray:
    """Of each row, as `add_sa_codes` takes them."""
    if not isinstance(index, faiss.IndexIVF):
        return faiss.vector_to_array(index.codes).reshape(index.ntotal, -1)
    codes = np.empty((index.ntotal, index.sa_code_size()), np.uint8)
    for number in range(index.nlist):
        rows, listed = get_invlist(index.invlists, number)
        codes[rows] = _with_lists(index, np.full(len(rows), number), listed)
    return codes


def _with_lists(index: faiss.IndexIVF, lists: np.ndarray, codes: np.ndarray) -> np.ndarray:
    list_bytes = lists.astype("<i8")[:, None].view(np.uint8)
    return np.hstack([list_bytes[:, : index.coarse_code_size()], codes])


class FaissPass:
    def __init__(
        self, index: faiss.Index, query_map: np.ndarray, rows: Rows, device: torch.device
    ) -> None:
        self.index = index
        self._query_map = torch.from_numpy(query_map)
        self._inverted = faiss.try_extract_index_ivf(index)
        self._fast_scan = isinstance(index, faiss.IndexIVFPQFastScan)
        self._setting_probes = forks.Lock()
        self._rows, self._device = rows, device

    @forks.cached_property
    def on_gpu(self) -> gpu.GpuCopy | None:
        """Made by the first search, since a process that has started CUDA cannot usefully fork."""
        if not (gpus := gpu.usable_gpus(self._device)):
            return None
        if self._fast_scan:
            return gpu.try_copy(lambda: gpu.flat_copy(self._rows, gpus))
        return gpu.try_copy(lambda: gpu.copies(self.index, gpus))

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
            return _build_from_factory(recipe.factory, rows, queries, recipe.device)
        except RuntimeError as error:
            message = "Using the automatic index: %r cannot be built on %d vectors: %s"
            logger.warning(message, recipe.factory, len(rows), error)
    try:
        return _build_automatic(rows, queries, recipe.device)
    except torch.OutOfMemoryError:
        logger.warning("Building the index on the CPU, as the GPU is out of memory.")
        return _build_automatic(rows, queries, torch.device("cpu"))


def _build_automatic(
    rows: Rows, typical_queries: np.ndarray | None, device: torch.device
) -> tuple[faiss.Index, np.ndarray]:
    """Inverted lists of 4-bit product codes, and the map of queries into them.

    The matrix products run in torch, on `device`. On a CPU that is several times faster than
    FAISS's own training and adding, which go through the old OpenBLAS in faiss-gpu's wheel.
    """
    lists = 3 * math.isqrt(len(rows))
    width = min(WIDTH, 8 * math.ceil((rows.dimension + 1) / 4))  # with few axes, 4 bits each
    sample = rows.sample(lists * SAMPLES_A_LIST)
    projection = _pair_axes(principal_axes(sample, typical_queries, width))
    points = projection.project(sample, device)
    centroids = k_means(points, lists)
    points = points[:CODEBOOK_SAMPLES]
    residuals = points - centroids[nearest_centroids(points, centroids)]
    del sample, points

    coarse = faiss.IndexFlatIP(width)
    coarse.add(centroids.cpu().numpy())
    plain = faiss.IndexIVFPQ(
        coarse, width, len(centroids), width // 2, 4, faiss.METRIC_INNER_PRODUCT
    )
    plain.pq.cp.niter, plain.pq.cp.min_points_per_centroid = ITERATIONS, 1
    plain.pq.train(residuals.cpu().numpy())
    plain.is_trained = True
    for batch in rows.batches():
        points = projection.project(rows.extended(batch), device)
        nearest = nearest_centroids(points, centroids)
        residuals = points - centroids[nearest]
        if device.type == "cpu":
            codes = plain.pq.compute_codes(residuals.numpy())
        else:
            codes = product_codes(residuals, plain.pq)
        entries = _with_lists(plain, nearest.cpu().numpy(), codes)
        plain.add_sa_codes(entries, np.arange(batch.start, batch.stop))
    return plain, projection.queries.numpy()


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


def _build_from_factory(
    factory: str, rows: Rows, typical_queries: np.ndarray | None, device: torch.device
) -> tuple[faiss.Index, np.ndarray]:
    """The index in CPU form, and the map of queries into it. RuntimeError if it cannot train."""
    index = empty_index(factory, rows.dimension)
    inverted = faiss.try_extract_index_ivf(index)
    if inverted is not None:
        inverted.cp.min_points_per_centroid = 1  # or FAISS prints its advice
    sample = rows.sample(
        max(FACTORY_SAMPLES, FACTORY_SAMPLES_A_LIST * (inverted.nlist if inverted else 0))
    )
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
