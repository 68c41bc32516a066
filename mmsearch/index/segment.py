"""Search within one set of vectors that never changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from mmsearch.index import snapshot_files
from mmsearch.index.first_pass import FirstPass, Recipe, Selection, backend
from mmsearch.index.nearest import Nearest, Queries, best, joined, largest
from mmsearch.index.part_ids import distinct
from mmsearch.index.region_lists import RegionLists, write_lists
from mmsearch.index.rows import BATCH, DamagedSnapshot, Rows
from mmsearch.index.snapshot_files import Arrays, Header

EXACT_LIMIT = 20_000  # up to here a full scan of the vectors is about as fast as an index
NARROW = 4096  # a filter that leaves no more rows than this has all their vectors scanned
FEW_REGIONS = 2048  # and this many have all their regions scanned
ROUNDING = 1e-4  # the most, relative to the scores, by which two orders of summing differ
PROPOSALS = 7  # photos that the region lists propose for each one that is scored exactly
CROWDED = 100_000  # beyond so many photos, more of them show a thing about equally well
SCORED_AT_ONCE = 1024


@dataclass(frozen=True)
class Tier:
    """The effort that fills a ranking down to place `hits`. It never depends on k."""

    hits: int
    candidates: int
    breadth: int
    by_regions: bool = False  # whether regions propose candidates, or only add to their scores


@dataclass(frozen=True)
class Segment:
    rows: Rows
    replaces: np.ndarray  # ids that no longer count in older segments
    first_pass: FirstPass | None = None
    region_lists: RegionLists | None = None

    def search(self, queries: Queries, k: int, tier: Tier, selection: Selection) -> list[Nearest]:
        """The best `k` of the selected rows for each query, with exact scores."""
        # The stand-in rises with the visual score, so only real regions can change the order.
        reorders = queries.regions is not None and self.rows.regions.shape[0] > 0
        if tier.by_regions and selection.count > CROWDED:
            tier = replace(
                tier, candidates=round(tier.candidates * (selection.count / CROWDED) ** 0.2)
            )
        by_vectors = self._by_vectors(queries, tier.candidates if reorders else k, tier, selection)
        answers = []
        for n, rows in enumerate(by_vectors):
            query = queries.take([n])
            if reorders and tier.by_regions:
                rows = np.concatenate([rows, self._by_regions(query, tier, selection)])
            answers.append(best(self.score(query, distinct(rows)).of_query(0), k))
        return answers

    def score(self, queries: Queries, rows: np.ndarray) -> Nearest:
        """Exactly, [queries, rows]."""
        parts = []
        for some in np.split(rows, range(SCORED_AT_ONCE, len(rows), SCORED_AT_ONCE)):
            visual = self._visual(queries.extended, some)
            region, has = np.zeros_like(visual), self.rows.has_regions[some]
            if queries.regions is not None:
                region[:] = queries.regions.stand_ins(visual.T).T
                region[:, has] = queries.regions.terms(self.rows.regions_of(some)[1]).T
            parts.append(Nearest(self.rows.ids[some], visual, region, has))
        return joined(parts)

    def _visual(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if len(queries) > 1:
            return self._rough_visual(queries, rows)
        # Unlike a matrix product, einsum sums every row in the same order. So a score does not
        # depend on the other candidates even in its last bit, and equal vectors tie.
        products = np.einsum("rd,d->r", self.rows.vectors[rows], queries[0, :-1])
        return products + queries[:, -1:] * self.rows.biases[rows]

    def _rough_visual(self, queries: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        products = torch.from_numpy(queries[:, :-1]) @ torch.from_numpy(self.rows.vectors[rows]).T
        return products.numpy() + queries[:, -1:] * self.rows.biases[rows]

    def _by_vectors(
        self, queries: Queries, count: int, tier: Tier, selection: Selection
    ) -> list[np.ndarray]:
        """For each query, the index's candidates, or else the best `count` rows by visual score."""
        if selection.count <= count:
            return [np.flatnonzero(selection.mask)] * len(queries)
        extended = queries.extended
        if self.first_pass is None or selection.count <= max(NARROW, tier.candidates):
            return self._scan(extended, count, selection)
        proposed = self.first_pass.candidates(extended, tier.candidates, tier.breadth, selection)
        return [
            rows if len(rows) >= tier.hits else self._scan(query[None], count, selection)[0]
            for query, rows in zip(extended, proposed, strict=True)
        ]

    def _scan(self, queries: np.ndarray, count: int, selection: Selection) -> list[np.ndarray]:
        blocks = [
            self._rough_visual(queries, rows)[:, selection.mask[rows]]
            for rows in self._blocks(selection)
        ]
        selected = np.flatnonzero(selection.mask)
        each_query = (np.concatenate(scores) for scores in zip(*blocks, strict=True))
        return [selected[largest(s, count, ROUNDING * np.abs(s).max())] for s in each_query]

    def _blocks(self, selection: Selection) -> Iterator[np.ndarray | slice]:
        """Unless few rows are selected, reading all of them is quicker."""
        if 4 * selection.count < len(self.rows):
            selected = np.flatnonzero(selection.mask)
            yield from np.split(selected, range(BATCH, len(selected), BATCH))
        else:
            yield from self.rows.batches()

    def _by_regions(self, query: Queries, tier: Tier, selection: Selection) -> np.ndarray:
        """Of the photos with a promising region, those whose two terms add up to the most."""
        wide, lists = PROPOSALS * tier.candidates, self.region_lists
        if selection.count <= max(FEW_REGIONS, tier.candidates):
            return np.flatnonzero(selection.mask)
        owners = Selection(selection.mask & self.rows.has_regions)
        if lists is None or owners.count <= wide or not lists.are_quicker(owners, tier.breadth):
            return np.flatnonzero(owners.mask)
        assert query.regions is not None
        rows, terms = lists.best_rows(query.regions.vectors[0], wide, tier.breadth, owners)
        visual = self.score(Queries(query.extended, None), rows).visual[0]
        return rows[largest(visual + terms, tier.candidates)]


def write_indexes(recipe: Recipe, folder: Path, arrays: Arrays) -> Arrays:
    """Index the rows that are in `folder`, if they are many. Returns what else must be stored."""
    rows = snapshot_files.open_rows(folder, arrays, recipe.scoring.dimension)
    stored = backend().write_index(folder, recipe, rows) if len(rows) > EXACT_LIMIT else {}
    return stored | (write_lists(folder, rows) if rows.regions.shape[0] > FEW_REGIONS else {})


def read_segment(header: Header, recipe: Recipe) -> Segment:
    folder, first_pass = header.folder, None
    try:
        arrays = snapshot_files.read_arrays(header)
        rows = snapshot_files.open_rows(folder, arrays, recipe.scoring.dimension)
        if "query_map" in arrays:
            snapshot_files.verify(header, snapshot_files.INDEX)
            first_pass = backend().read_index(folder, arrays["query_map"], rows, recipe.device)
        else:
            rows = replace(rows, vectors=rows.vectors[:])
        lists = RegionLists(folder, arrays) if "list_starts" in arrays else None
    except (OSError, RuntimeError) as error:  # the latter: a format that this FAISS does not know
        raise DamagedSnapshot(folder, error) from error
    return Segment(rows, arrays["replaces"], first_pass, lists)
