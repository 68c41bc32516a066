"""Nearest vectors of a catalogue that keeps changing."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from mmsearch.errors import CollectionError
from mmsearch.index.first_pass import Recipe
from mmsearch.index.nearest import Nearest
from mmsearch.index.rows import DamagedSnapshot, Rows
from mmsearch.index.segment import Segment
from mmsearch.index.snapshot_chain import GROWTH, Backlog, SnapshotChain, read_rows
from mmsearch.index.snapshot_files import read_segment
from mmsearch.index.source import Scoring, Stamp, VectorSource
from mmsearch.index.view import FIRST_TIER, View
from mmsearch.runtime import forks
from mmsearch.runtime.cache_folder import cache_folder

__all__ = ["FIRST_TIER", "Searcher"]

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

# Changes that may stay out of the snapshots, for each process to read from the catalogue.
LEFT_BY_A_WRITER = 256
LEFT_BY_A_SEARCH = 2_000
LEFT_WHILE_ANOTHER_WRITES = 50_000
LARGEST_MERGE_IN_A_SEARCH = 100_000  # minutes of work are left to the writer
BULK_PAUSE_SECONDS = 30  # large batches that follow each other sooner are one bulk load
ATTEMPTS = 8  # one for each snapshot of a chain that may be damaged


@dataclass(frozen=True)
class _Opened:
    stamp: Stamp
    snapshots: dict[Path, Segment]
    newer: Segment
    view: View


@dataclass(frozen=True)
class _LastWrite:
    stamp: Stamp
    time: float
    room: int  # how many more changes a bulk load may leave out of the snapshots


class Searcher:
    """Searches one kind of vector, photos or sentences. Safe to share between threads.

    Making one reads nothing. `folder` is the searcher's own, and it may be deleted at any time.
    If it cannot be written, snapshots go to the user's cache, and failing that stay in memory.
    """

    def __init__(
        self,
        source: VectorSource,
        scoring: Scoring,
        folder: Path,
        *,
        device: str = "cpu",
        factory: str | None = None,
    ) -> None:
        self._source, self._scoring = source, scoring
        self._device = torch.device(device if device.startswith("cuda") else "cpu")
        folders = [folder.absolute()]
        with suppress(OSError):
            name = hashlib.sha256(os.fsencode(folders[0])).hexdigest()[:16]
            folders.append(cache_folder() / "snapshots" / name)
        self._snapshots = SnapshotChain(source, Recipe(scoring, factory, self._device), folders)
        self._opening = forks.Lock()
        self._opened: _Opened | None = None
        self._unsaved = 0  # the size of the backlog when it last could not be written
        self._last_write: _LastWrite | None = None  # since the last search

    def search(
        self, queries: np.ndarray, k: int, *, biased: bool = True, allowed: np.ndarray | None = None
    ) -> list[Nearest]:
        """For each of [queries, dimension], the best `k` of the `allowed` photos, or of all.

        A photo with several vectors comes once, under the id of its best (see part_ids.py).
        The answer for a smaller `k` is a prefix of this one. Scores descend over the `FIRST_TIER`.
        Later, what an approximate index missed may follow a lower score: keep that order.
        """
        return self._ask(lambda view: view.search(queries, k, biased=biased, allowed=allowed))

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """[ids, dimension]. One that has just gone may be zeros."""
        return self._ask(lambda view: view.vectors(np.asarray(ids, np.int64)))

    def count(self) -> int:
        """How many vectors a search would see now."""
        return self._ask(lambda view: view.count)

    def segments(self) -> Sequence[Segment]:
        """What a search would see now: the snapshots, oldest first, and then what is newer."""
        return self._ask(lambda view: view.segments)

    def update(self) -> None:
        """After a write: compact the changes into snapshots if there are many. Cheap otherwise.

        In a bulk load, the next batch would replace what this one built. So that waits until the
        collection is GROWTH times as large, or else for the first search.
        """
        stamp = self._source.stamp()
        if (room := self._room_in_bulk_load()) <= 0:
            backlog = self._snapshots.backlog(stamp)
            sizes = [header.changes for header in backlog.chain] or [0]
            if len(backlog.changed) > min(LEFT_BY_A_WRITER, sizes[0] // GROWTH):
                self._snapshots.compact(wait=True)
            room = GROWTH * (sum(sizes) + len(backlog.changed))
        self._last_write = _LastWrite(stamp, time.monotonic(), room)

    def close(self) -> None:
        """Let go of files and memory. The next search opens them again."""
        self._opened = None

    def _room_in_bulk_load(self) -> int:
        """What is left after the write just made. Zero, unless that continued a bulk load."""
        last = self._last_write
        if last is None or time.monotonic() - last.time > BULK_PAUSE_SECONDS:
            return 0
        batch = self._source.changed_ids(last.stamp)
        return 0 if batch is None or len(batch) <= LEFT_BY_A_WRITER else last.room - len(batch)

    def _ask(self, question: Callable[[View], Result]) -> Result:
        self._last_write = None
        for _ in range(ATTEMPTS):
            try:
                return question(self._view())
            except DamagedSnapshot as error:
                logger.info("Setting a snapshot aside: %s", error)
                self._snapshots.set_aside(error.folder)
                self._opened, damage = None, error
        raise CollectionError(
            f"The index is damaged as soon as it is written ({damage}). Check that disk."
        )

    def _view(self) -> View:
        opened = self._opened
        if opened is None or opened.stamp != self._source.stamp():
            with self._opening:
                stamp, opened = self._source.stamp(), self._opened
                if opened is None or opened.stamp != stamp:
                    opened = self._opened = self._open(stamp, opened)
        return opened.view

    def _open(self, stamp: Stamp, before: _Opened | None) -> _Opened:
        backlog = self._shortened_backlog(stamp)
        known = before.snapshots if before else {}
        snapshots = {
            header.folder: known.get(header.folder)
            or read_segment(header, self._scoring.dimension, self._device)
            for header in backlog.chain
        }
        newer = Segment(self._newer_rows(stamp, backlog.changed, before), backlog.changed)
        return _Opened(stamp, snapshots, newer, View([*snapshots.values(), newer]))

    def _shortened_backlog(self, stamp: Stamp) -> Backlog:
        backlog = self._snapshots.backlog(stamp)
        size = len(backlog.changed)
        if size <= max(LEFT_BY_A_SEARCH if backlog.chain else 0, 2 * self._unsaved):
            return backlog
        wait = size > LEFT_WHILE_ANOTHER_WRITES
        saved = self._snapshots.compact(wait=wait, largest=LARGEST_MERGE_IN_A_SEARCH)
        self._unsaved = 0 if saved else size
        return self._snapshots.backlog(stamp)

    def _newer_rows(self, stamp: Stamp, ids: np.ndarray, before: _Opened | None) -> Rows:
        """Those of `ids` that are searchable. Only what changed since `before` is read again."""
        dimension = self._scoring.dimension
        parts = [Rows(ids[:0], np.zeros((0, dimension), np.float32), np.zeros(0, np.float32))]
        if before is not None and before.stamp.catalog == stamp.catalog:
            changed = self._source.changed_ids(before.stamp)
            if changed is not None:
                old = before.newer.rows
                kept = np.flatnonzero(np.isin(old.ids, ids) & ~np.isin(old.ids, changed))
                parts = [Rows(old.ids[kept], old.vectors[kept], old.biases[kept])]
        parts += read_rows(self._source, self._scoring, ids[~np.isin(ids, parts[0].ids)])
        found = np.concatenate([part.ids for part in parts])
        order = np.argsort(found)
        vectors = np.concatenate([part.vectors[:] for part in parts])[order]
        return Rows(found[order], vectors, np.concatenate([part.biases for part in parts])[order])
