"""Finds the photos that have a promising region, without reading most regions.

Regions are sorted into inverted lists by their nearest centroid, and a query reads from disk only
the lists of the centroids that it scores highest. An entry is a code and a tag. The code has the
signs of the region's residual from its centroid. The tag has that residual's scale and the photo's
row plus one, so an erased entry, which is zeros, belongs to no photo. To bound the memory that
building takes, the photos are sorted in runs, each of which has its own part of every list.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmsearch.index.first_pass import Selection, backend, k_means, nearest_centroids
from mmsearch.index.nearest import largest
from mmsearch.index.regions import coordinates
from mmsearch.index.rows import DamagedSnapshot, OpenFile, Rows
from mmsearch.index.snapshot_files import LIST_CODES, LIST_TAGS, TAG, Arrays, durable

PHOTOS_A_RUN, PHOTOS_AT_ONCE = 32_768, 256
PHOTOS_A_LIST = 2  # whose regions train the centroids
ENTRIES_AT_ONCE = 16_384  # which stay in the processor's cache between reading and scoring
ENTRIES_A_PHOTO = 4  # among the best entries, about so many belong to the same photo


def scan_size(entries: int) -> float:
    """How many of so many entries a query reads."""
    return 200 * entries**0.5


class RegionLists:
    def __init__(self, folder: Path, arrays: Arrays) -> None:
        self._centroids = torch.from_numpy(arrays["list_centroids"])
        starts = arrays["list_starts"]  # [runs, lists + 1]
        self._starts, self._lengths = starts[:, :-1], np.diff(starts)
        self._sizes = self._lengths.sum(axis=0)
        self._codes, self._tags = OpenFile(folder / LIST_CODES), OpenFile(folder / LIST_TAGS)

    def best_rows(
        self, query: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> tuple[np.ndarray, np.ndarray]:
        """About `count` selected rows, ascending, with their best regions' rough inner products."""
        centres = (self._centroids @ torch.from_numpy(query)).numpy()
        order = np.argsort(-centres)
        wanted = breadth * scan_size(self._sizes.sum()) / selection.share
        probed = order[: 1 + np.searchsorted(np.cumsum(self._sizes[order]), wanted)]
        starts, lengths = self._starts[:, probed].ravel(), self._lengths[:, probed].ravel()
        bases = np.tile(centres[probed], len(self._starts))
        products = backend().products_with_signs(query)
        selected, highest = np.append(False, selection.mask), np.zeros(0, np.float32)
        tagged, terms, floor = np.zeros(0, np.uint32), highest, -np.inf
        chunks = np.cumsum(lengths) // ENTRIES_AT_ONCE
        for some in np.split(np.arange(len(starts)), 1 + np.flatnonzero(np.diff(chunks))):
            tags = self._tags.read(starts[some], lengths[some], TAG.itemsize).view(TAG)[:, 0]
            codes = self._codes.read(starts[some], lengths[some], len(query) // 8)
            if tags["row"].max(initial=0) >= len(selected):
                raise DamagedSnapshot(self._tags.path.parent, "its lists have changed")
            rough = np.repeat(bases[some], lengths[some]) + tags["scale"] * products(codes)
            kept = np.flatnonzero(rough > floor)
            kept = kept[selected[tags["row"][kept]]]
            tagged, terms = np.append(tagged, tags["row"][kept]), np.append(terms, rough[kept])
            if len(terms) > 2 * ENTRIES_A_PHOTO * count:
                kept = largest(terms, ENTRIES_A_PHOTO * count)
                tagged, terms, floor = tagged[kept], terms[kept], terms[kept].min()
        falling = np.argsort(-terms)
        rows, firsts = np.unique(tagged[falling], return_index=True)
        kept = largest(highest := terms[falling[firsts]], count)
        return rows[kept].astype(np.int64) - 1, highest[kept]


def write_lists(folder: Path, rows: Rows) -> Arrays:
    owners = np.flatnonzero(rows.has_regions)
    tree, starts, written = _CentroidTree(rows), [], 0
    with durable(folder / LIST_CODES) as code_file, durable(folder / LIST_TAGS) as tag_file:
        for run in np.split(owners, range(PHOTOS_A_RUN, len(owners), PHOTOS_A_RUN)):
            batches = np.split(run, range(PHOTOS_AT_ONCE, len(run), PHOTOS_AT_ONCE))
            entries = (_entries(tree, rows, batch) for batch in batches)
            lists, codes, tags = map(np.concatenate, zip(*entries, strict=True))
            order = np.argsort(lists, kind="stable")
            code_file.write(codes.take(order, axis=0).data)
            tag_file.write(tags[order].tobytes())
            starts.append(written + np.searchsorted(lists[order], range(len(tree.leaves) + 1)))
            written += len(order)
    return {
        "list_centroids": tree.leaves.numpy(),
        "list_starts": np.array(starts),
        "run_rows": owners[::PHOTOS_A_RUN].copy(),
    }


def _entries(tree: "_CentroidTree", rows: Rows, batch: np.ndarray) -> tuple[np.ndarray, ...]:
    """The list, code and tag of each region of these rows."""
    points = _points(rows, batch)
    lists = tree.nearest(points)
    residuals = points.sub_(tree.leaves[lists])
    codes = np.packbits(residuals.numpy() > 0, axis=1)
    tags = np.empty(len(codes), TAG)
    tags["row"] = np.repeat(batch + 1, len(codes) // len(batch))
    # As in RaBitQ (Gao and Long, 2024), this scale makes the estimate unbiased.
    lengths = residuals.norm(dim=1)
    tags["scale"] = (lengths.square() / residuals.abs_().sum(1).clamp(min=1e-30)).numpy()
    return lists.numpy().astype(np.int32), codes, tags


def _points(rows: Rows, chosen: np.ndarray) -> Tensor:
    return torch.from_numpy(coordinates(rows.regions_of(chosen)[1])).flatten(0, 1)


class _CentroidTree:
    """Two levels of k-means: a region is compared with a hundred centroids, not with thousands."""

    def __init__(self, rows: Rows) -> None:
        owners = np.flatnonzero(rows.has_regions)
        fan = round(2 * len(owners) ** 0.25)
        sample = np.random.default_rng(0).permutation(owners)[: PHOTOS_A_LIST * fan**2]
        points = _points(rows, sample)
        points = points[np.random.default_rng(0).permutation(len(points))]
        coarse = k_means(points, fan)
        nearest = nearest_centroids(points, coarse)
        used = nearest.unique()
        groups = [points[nearest == each] for each in used]
        self._coarse = coarse[used]
        self._fine = [k_means(each, 1 + len(each) * fan**2 // len(points)) for each in groups]
        self.leaves = torch.cat(self._fine)

    def nearest(self, points: Tensor) -> Tensor:
        coarse, first = nearest_centroids(points, self._coarse), 0
        leaves = torch.empty_like(coarse)
        groups = coarse.argsort().split(coarse.bincount(minlength=len(self._fine)).tolist())
        for members, fine in zip(groups, self._fine, strict=True):
            leaves[members] = first + nearest_centroids(points[members], fine)
            first += len(fine)
        return leaves
