"""Finds the photos that have a promising region, without reading most regions.

Regions are sorted into inverted lists by their nearest centroid, and a query reads from disk only
the lists of the centroids that it scores highest. An entry is a code and a tag. The code has the
signs of the region's residual from its centroid. The tag has that residual's scale and the photo's
row plus one, so an erased entry, which is zeros, belongs to no photo. To bound the memory that
building takes, the photos are sorted in runs, each of which has its own part of every list.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmsearch.index.first_pass import Selection, backend, k_means, nearest_centroids
from mmsearch.index.nearest import largest
from mmsearch.index.regions import CODES, COUNT, WIDTH, scales, unpacked
from mmsearch.index.rows import DamagedSnapshot, OpenFile, Rows
from mmsearch.index.snapshot_files import LIST_CODES, LIST_TAGS, TAG, Arrays, durable

PHOTOS_A_RUN = 32_768
SAMPLES_A_LIST = 48
REGIONS_AT_ONCE = 512
ENTRIES_AT_ONCE = 16_384  # which stay in the processor's cache between reading and scoring
EXACT_COST = 400  # entries that take as long as scoring one photo exactly
ENTRIES_A_PHOTO = 4  # among the best entries, about so many belong to the same photo


def scan_size(entries: int) -> float:
    """How many of so many entries a query reads."""
    return 200 * entries**0.5


class RegionLists:
    def __init__(self, folder: Path, arrays: Arrays) -> None:
        self._centroids = torch.from_numpy(arrays["list_centroids"])
        starts = arrays["list_starts"]  # [runs, lists + 1]
        self._starts, self._lengths = starts[:, :-1], np.diff(starts)
        self._sizes, self._rows = self._lengths.sum(axis=0), len(arrays["ids"])
        self._codes, self._tags = OpenFile(folder / LIST_CODES), OpenFile(folder / LIST_TAGS)

    def are_quicker(self, owners: Selection, breadth: int) -> bool:
        """Than scoring all of these rows exactly."""
        return self._share_read(owners, breadth) * self._sizes.sum() < EXACT_COST * owners.count

    def _share_read(self, owners: Selection, breadth: int) -> float:
        """The same as of a collection of only these rows."""
        return breadth * scan_size(COUNT * owners.count) / (COUNT * owners.count)

    def best_rows(
        self, query: np.ndarray, count: int, breadth: int, owners: Selection
    ) -> tuple[np.ndarray, np.ndarray]:
        """About `count` of the `owners`, ascending, with their best regions' rough products."""
        is_owner, most = np.append(False, owners.mask), ENTRIES_A_PHOTO * count
        tagged, products, floor = np.zeros(0, np.uint32), np.zeros(0, np.float32), -np.inf
        for rows, rough in self._read(query, self._share_read(owners, breadth)):
            kept = np.flatnonzero(rough > floor)
            kept = kept[is_owner[rows[kept]]]
            tagged, products = np.append(tagged, rows[kept]), np.append(products, rough[kept])
            if len(products) > 2 * most:
                kept = largest(products, most)
                tagged, products, floor = tagged[kept], products[kept], products[kept].min()
        falling = np.argsort(-products)
        rows, firsts = np.unique(tagged[falling], return_index=True)
        kept = largest(products[falling[firsts]], count)
        return rows[kept].astype(np.int64) - 1, products[falling[firsts[kept]]]

    def _read(self, query: np.ndarray, share: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The best lists that hold this share of the entries: their tags' rows, and products."""
        centres = (self._centroids @ torch.from_numpy(query)).numpy()
        order = np.argsort(-centres)
        sizes = np.cumsum(self._sizes[order])
        probed = order[: 1 + np.searchsorted(sizes, share * sizes[-1])]
        starts, lengths = self._starts[:, probed].ravel(), self._lengths[:, probed].ravel()
        bases = np.tile(centres[probed], len(self._starts))
        with_signs = backend().products_with_signs(query)
        cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // ENTRIES_AT_ONCE))
        for some in np.split(np.arange(len(starts)), cuts + 1):
            tags = self._tags.read(starts[some], lengths[some], TAG.itemsize).view(TAG)[:, 0]
            if tags["row"].max(initial=0) > self._rows:
                raise DamagedSnapshot(self._tags.path.parent, "its lists have changed")
            codes = self._codes.read(starts[some], lengths[some], WIDTH // 8)
            residuals = tags["scale"] * with_signs(codes)
            yield tags["row"], np.repeat(bases[some], lengths[some]) + residuals


def write_lists(folder: Path, rows: Rows) -> Arrays:
    owners = np.flatnonzero(rows.has_regions)
    coarse, fine = _train(rows, owners)
    starts, written = [], 0
    with durable(folder / LIST_CODES) as code_file, durable(folder / LIST_TAGS) as tag_file:
        for run in np.split(owners, range(PHOTOS_A_RUN, len(owners), PHOTOS_A_RUN)):
            regions, sizes = _Regions(rows, run), [[written]]
            for members, centroids in zip(regions.grouped(coarse), fine, strict=True):
                lists, codes, tags = _entries(regions, members, centroids)
                order = np.argsort(lists, kind="stable")
                code_file.write(codes[order].tobytes())
                tag_file.write(tags[order].tobytes())
                sizes.append(np.bincount(lists, minlength=len(centroids)).tolist())
            starts.append(np.concatenate(sizes).cumsum())
            written = starts[-1][-1]
    return {
        "list_centroids": torch.cat(fine).numpy(),
        "list_starts": np.array(starts),
        "run_rows": owners[::PHOTOS_A_RUN].copy(),
    }


class _Regions:
    """Those of some rows, one by one. They are unpacked only a few at a time."""

    def __init__(self, rows: Rows, chosen: np.ndarray) -> None:
        packed, self.rows = rows.regions_of(chosen)[1], chosen.repeat(COUNT)
        self._codes, self._scales = packed[:, CODES].reshape(-1, WIDTH // 4), scales(packed).ravel()

    def points(self, places: np.ndarray) -> Tensor:
        return torch.from_numpy(unpacked(self._codes[places], self._scales[places]))

    def batches(self, places: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, len(places), REGIONS_AT_ONCE):
            some = slice(start, start + REGIONS_AT_ONCE)
            yield some, self.points(places[some])

    def grouped(self, centroids: Tensor) -> list[np.ndarray]:
        """For each centroid, the places of the regions that are nearest to it."""
        batches = self.batches(np.arange(len(self.rows)))
        nearest = torch.cat([nearest_centroids(points, centroids) for _, points in batches]).numpy()
        return [np.flatnonzero(nearest == each) for each in range(len(centroids))]


def _train(rows: Rows, owners: np.ndarray) -> tuple[Tensor, list[Tensor]]:
    """Two levels of k-means, so that a region meets a hundred centroids and not thousands."""
    fan, random = round(2 * len(owners) ** 0.25), np.random.default_rng(0)
    sample = _Regions(rows, random.permutation(owners)[: SAMPLES_A_LIST * fan**2 // COUNT])
    shuffled = random.permutation(len(sample.rows))
    coarse = k_means(sample.points(shuffled[: 4 * SAMPLES_A_LIST * fan]), fan)
    groups = [random.permutation(each) for each in sample.grouped(coarse)]
    fine = [k_means(sample.points(g), 1 + len(g) // SAMPLES_A_LIST) for g in groups if len(g)]
    return coarse[[len(each) > 0 for each in groups]], fine


def _entries(regions: _Regions, members: np.ndarray, centroids: Tensor) -> tuple[np.ndarray, ...]:
    """The list, code and tag of each of the `members`."""
    lists, tags = np.empty(len(members), np.int16), np.empty(len(members), TAG)
    codes, tags["row"] = np.empty((len(members), WIDTH // 8), np.uint8), regions.rows[members] + 1
    for some, points in regions.batches(members):
        lists[some] = nearest = nearest_centroids(points, centroids).numpy()
        residuals = points.numpy() - centroids.numpy()[nearest]
        codes[some] = np.packbits(residuals > 0, axis=1)
        # As in RaBitQ (Gao and Long, 2024), this scale makes the estimate unbiased.
        squares = np.einsum("rd,rd->r", residuals, residuals)
        tags["scale"][some] = squares / np.einsum("rd->r", np.abs(residuals)).clip(min=1e-30)
    return lists, codes, tags
