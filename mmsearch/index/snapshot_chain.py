"""A catalogue's snapshots: which of them count, and when to write another.

They form a chain. The first holds every vector at its revision, and each later one the changes
since the one before. A new snapshot swallows those that are not GROWTH times as large as itself,
so the chain stays short, a small change never rewrites a large snapshot, and quantisers are trained
again as the collection outgrows them.
"""

import errno
import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import Timeout

from mmsearch.index import first_pass
from mmsearch.index.first_pass import Recipe
from mmsearch.index.part_ids import distinct
from mmsearch.index.rows import BATCH, DamagedSnapshot, Rows
from mmsearch.index.snapshot_files import FORMAT, Header, read_biases, read_header, write_snapshot
from mmsearch.index.source import Scoring, Stamp, VectorSource
from mmsearch.runtime import forks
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
                vectors = vectors[order].astype(np.float32, copy=False)
                biases = known[np.searchsorted(ids, found[order])]
                if (new := np.isnan(biases)).any():
                    biases[new] = scoring.bias(vectors if new.all() else vectors[new])
                    biases[new] -= scoring.handicap(found[order][new])
                yield Rows(found[order].astype(np.int64), vectors, biases)
            bar.update(min(BATCH, len(ids) - start))


class SnapshotChain:
    """Reads from all `folders`, and writes to the first that takes it."""

    def __init__(self, source: VectorSource, recipe: Recipe, folders: Sequence[Path]) -> None:
        self._source, self._recipe, self._folders = source, recipe, folders
        self._set_aside: set[Path] = set()

    def set_aside(self, folder: Path) -> None:
        """Stop using a snapshot. It is deleted when the next one is written."""
        self._set_aside.add(folder)

    def backlog(self, stamp: Stamp) -> Backlog:
        while chain := self._chain(stamp):
            if (changed := self._source.changed_ids(chain[-1].stamp)) is not None:
                return Backlog(chain, distinct(changed))
            self.set_aside(chain[-1].folder)
        return Backlog([], distinct(self._source.ids()))

    def compact(self, *, wait: bool, largest: float = np.inf) -> bool:
        """Write the backlog as a snapshot, swallowing none that would take it past `largest`.

        False if there is nowhere to write. Without `wait`, leave it to whoever is already at it.
        """
        errors = []
        for folder in self._places(self._source.stamp()):
            try:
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

    def _compact_into(self, folder: Path, largest: float) -> None:
        stamp = self._source.stamp()  # before the ids: later changes are then reported again
        backlog = self.backlog(stamp)
        chain, size = list(backlog.chain), len(backlog.changed)
        if chain and not size:
            return
        self._sweep(folder, keep=chain)
        while chain and chain[-1].changes < GROWTH * size and size + chain[-1].changes <= largest:
            size += chain.pop().changes
        changed = backlog.changed
        if len(chain) < len(backlog.chain):
            since = self._source.changed_ids(chain[-1].stamp) if chain else None
            if since is None:
                chain, since = [], self._source.ids()
            changed = distinct(since)
        scoring = self._recipe.scoring
        # Filling the disk first would fail the catalogue's writes too.
        if shutil.disk_usage(folder).free < 5 * scoring.dimension * len(changed):
            raise OSError(errno.ENOSPC, "No space left on device", str(folder))
        rows = read_rows(self._source, scoring, changed, _kept_biases(backlog, len(chain), changed))
        write_snapshot(folder, self._recipe, stamp, chain[-1] if chain else None, changed, rows)
        self._sweep(folder, keep=self._chain(stamp))
        recipes = sorted(_subfolders(folder.parent), key=lambda each: -each.stat().st_mtime_ns)
        for unused in recipes[RECIPES_KEPT:]:
            shutil.rmtree(unused, ignore_errors=True)

    def _sweep(self, folder: Path, keep: list[Header]) -> None:
        """Under the lock, anything else is superseded, damaged or left by a killed writer."""
        for unused in set(_subfolders(folder)) - {header.folder for header in keep}:
            shutil.rmtree(unused, ignore_errors=True)

    def _chain(self, stamp: Stamp) -> list[Header]:
        found = {each for place in self._places(stamp) for each in _subfolders(place)}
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
        key = repr((FORMAT, stamp.catalog, recipe.scoring.id, kind))
        name = hashlib.sha256(key.encode()).hexdigest()[:16]
        return [folder / name for folder in self._folders]


def _kept_biases(backlog: Backlog, first: int, ids: np.ndarray) -> np.ndarray:
    """For each id, its bias in the snapshots from `first` on, or NaN if that no longer holds."""
    biases = np.full(len(ids), np.nan, np.float32)
    for header in backlog.chain[first:]:  # a later one has the later vector
        try:
            stored, values = read_biases(header)
        except DamagedSnapshot:
            biases[:] = np.nan
            continue
        kept = np.isin(stored, ids)
        biases[np.searchsorted(ids, stored[kept])] = values[kept]
    biases[np.isin(ids, backlog.changed)] = np.nan
    return biases


def _subfolders(folder: Path) -> list[Path]:
    try:
        return [each for each in folder.iterdir() if each.is_dir()]
    except OSError:
        return []
