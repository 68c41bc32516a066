"""A catalogue's snapshots: which of them count, and when to write another.

They form a chain. The first holds every vector at its revision, and each later one the changes
since the one before. A new snapshot swallows those that are not GROWTH times as large as itself,
so the chain stays short, a small change never rewrites a large snapshot, and quantisers are trained
again as the collection outgrows them.
"""

import errno
import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from filelock import Timeout

from mmsearch.index import first_pass, snapshot_files
from mmsearch.index.first_pass import Recipe
from mmsearch.index.part_ids import distinct
from mmsearch.index.regions import ROW_BYTES
from mmsearch.index.rows import BATCH, DamagedSnapshot, Rows, erased_ids
from mmsearch.index.segment import write_indexes
from mmsearch.index.snapshot_files import Header, read_header, subfolders
from mmsearch.index.source import Scoring, Stamp, VectorSource
from mmsearch.runtime import forks
from mmsearch.runtime.cache_folder import OWNER_ONLY
from mmsearch.runtime.progress import progress_bar

logger = logging.getLogger(__name__)

GROWTH = 8
RECIPES_KEPT = 3  # snapshots for other models and index= strings go when there are more


@dataclass(frozen=True)
class Backlog:
    """The snapshots that count, oldest first, and the ids that have changed since the last."""

    chain: list[Header]
    changed: np.ndarray


def read_rows(
    source: VectorSource, scoring: Scoring, ids: np.ndarray, known: np.ndarray | None = None
) -> Iterator[Rows]:
    """Those of the ascending `ids` that are searchable, in batches.

    `known` has each one's bias, or NaN where it must be computed.
    """
    known = np.full(len(ids), np.nan, np.float32) if known is None else known
    with progress_bar("Indexing", total=len(ids), unit="vector") as bar:
        for start in range(0, len(ids), BATCH):
            found, vectors = source.vectors(ids[start : start + BATCH])
            if len(found):
                order = np.argsort(found)
                found = found[order].astype(np.int64)
                vectors = vectors[order].astype(np.float32, copy=False)
                biases = known[np.searchsorted(ids, found)]
                if (new := np.isnan(biases)).any():
                    biases[new] = scoring.bias(vectors if new.all() else vectors[new])
                    biases[new] -= scoring.handicap(found[new])
                owners, regions = source.regions(found)
                has_regions = np.isin(found, owners)
                yield Rows(found, vectors, biases, has_regions, regions[np.argsort(owners)])
            bar.update(min(BATCH, len(ids) - start))


class SnapshotChain:
    """Reads from `folder` and from the user's cache, and writes to the first that takes it."""

    def __init__(self, source: VectorSource, recipe: Recipe, folder: Path) -> None:
        self._source, self._recipe, self._folder = source, recipe, folder
        self._set_aside: set[Path] = set()

    def set_aside(self, folder: Path) -> None:
        """Stop using a snapshot. It is deleted when the next one is written."""
        self._set_aside.add(folder)

    def backlog(self, stamp: Stamp) -> Backlog:
        while chain := self._chain(stamp):
            if (changed := self._changed_since(chain)) is not None:
                return Backlog(chain, changed)
            self.set_aside(chain[-1].folder)
        return Backlog([], distinct(self._source.ids()))

    def compact(self, *, wait: bool, largest: float = np.inf) -> bool:
        """Write the backlog as a snapshot, swallowing none that would take it past `largest`.

        False if there is nowhere to write. Without `wait`, leave it to whoever is already at it.
        """
        errors = []
        for folder in self._places(self._source.stamp()):
            try:
                # In the collection's folder, whoever may use the catalogue may use these too.
                if folder.parent != self._folder:
                    folder.parent.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
                folder.mkdir(parents=True, exist_ok=True)
                with forks.file_lock(folder / "lock", -1 if wait else 0):
                    self._compact_into(folder, largest)
                return True
            except Timeout:
                return True
            except (OSError, NotImplementedError) as error:  # the latter: a drive without locks
                errors.append(error)
        logger.warning(
            "The index cannot be saved (%s). Searches work, but take more time and memory "
            "until there is room in a folder that can be written.",
            errors[0],
        )
        return False

    def _changed_since(self, chain: list[Header]) -> np.ndarray | None:
        """An erased id counts as changed, since the catalogue may still have it."""
        if (changed := self._source.changed_ids(chain[-1].stamp)) is None:
            return None
        covered = zip(chain, [*chain[-1].covers, 0], strict=True)
        return distinct(np.concatenate([changed, *(each.erased[n:] for each, n in covered)]))

    def _compact_into(self, folder: Path, largest: float) -> None:
        stamp = self._source.stamp()  # before the ids: later changes are then reported again
        backlog = self.backlog(stamp)
        chain, size = list(backlog.chain), len(backlog.changed)
        if chain and not size:
            return
        self._sweep(folder, keep=chain)
        while chain and chain[-1].changes < GROWTH * size and size + chain[-1].changes <= largest:
            size += chain.pop().changes
        changed: np.ndarray | None = backlog.changed
        if len(chain) < len(backlog.chain):
            changed = self._changed_since(chain) if chain else None
        if changed is None:
            chain, changed = [], distinct(self._source.ids())
        self._check_room(folder, changed)
        known = self._kept_biases(backlog, len(chain), changed)
        rows = read_rows(self._source, self._recipe.scoring, changed, known)
        index = partial(write_indexes, self._recipe)
        snapshot_files.write_snapshot(folder, stamp, chain, changed, rows, index)
        self._sweep(folder, keep=self._chain(stamp))
        recipes = sorted(subfolders(folder.parent), key=lambda each: -each.stat().st_mtime_ns)
        for place, recipe in enumerate(recipes):
            if place >= RECIPES_KEPT or snapshot_files.is_of_format_1(recipe):
                shutil.rmtree(recipe, ignore_errors=True)

    def _check_room(self, folder: Path, ids: np.ndarray) -> None:
        """Filling the disk first would fail the catalogue's writes too."""
        sample = ids[:: 1 + len(ids) // 100]
        with_regions = len(self._source.regions(sample)[0]) / max(1, len(sample))
        needed = len(ids) * (5 * self._recipe.scoring.dimension + 2 * ROW_BYTES * with_regions)
        if shutil.disk_usage(folder).free < needed:
            raise OSError(errno.ENOSPC, "No space left on device", str(folder))

    def _kept_biases(self, backlog: Backlog, first: int, ids: np.ndarray) -> np.ndarray:
        """For each id, its bias in the snapshots from `first` on, or NaN if that is out of date."""
        biases, dimension = np.full(len(ids), np.nan, np.float32), self._recipe.scoring.dimension
        for header in backlog.chain[first:]:  # a later one has the later vector
            try:
                arrays = snapshot_files.read_arrays(header)
                rows = snapshot_files.open_rows(header.folder, arrays, dimension)
            except (DamagedSnapshot, OSError):
                biases[:] = np.nan
                continue
            present, places = rows.find(ids)
            biases[present] = rows.biases[places]
            biases[np.isin(ids, erased_ids(header.folder))] = np.nan
        biases[np.isin(ids, backlog.changed)] = np.nan
        return biases

    def _sweep(self, folder: Path, keep: list[Header]) -> None:
        """Under the lock, anything else is superseded, damaged or left by a killed writer."""
        for unused in set(subfolders(folder)) - {header.folder for header in keep}:
            shutil.rmtree(unused, ignore_errors=True)

    def _chain(self, stamp: Stamp) -> list[Header]:
        found: set[Path] = set()
        for place in self._places(stamp):
            with suppress(OSError):  # another user's
                found.update(subfolders(place))
        headers = list(filter(None, map(read_header, sorted(found - self._set_aside))))
        chain: list[Header] = []
        parent = None
        while children := [header for header in headers if header.parent == parent]:
            chain.append(max(children, key=lambda header: header.stamp.revision))
            parent = chain[-1].folder.name
        return chain

    def _places(self, stamp: Stamp) -> list[Path]:
        recipe = self._recipe
        kind = recipe.factory if first_pass.BACKEND == "faiss" else first_pass.BACKEND
        return snapshot_files.places(self._folder, stamp.catalog, (recipe.scoring.id, kind))
