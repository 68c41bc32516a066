"""Nearest vectors of a catalogue that keeps changing."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from mmsearch.errors import CollectionError
from mmsearch.index.first_pass import Recipe
from mmsearch.index.nearest import Nearest, Queries, extend_queries
from mmsearch.index.part_ids import photo_of
from mmsearch.index.regions import ROW_BYTES, RegionQueries
from mmsearch.index.rows import DamagedSnapshot, Rows, erased_count
from mmsearch.index.segment import Segment, read_segment
from mmsearch.index.snapshot_chain import GROWTH, Backlog, SnapshotChain, read_rows
from mmsearch.index.source import Scoring, Stamp, VectorSource
from mmsearch.index.view import FIRST_TIER, View
from mmsearch.runtime import forks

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
SCANNED_AT_ONCE = 2048


@dataclass(frozen=True)
class _Opened:
    stamp: Stamp
    snapshots: dict[Path, Segment]
    newer: Segment
    view: View
    erased: dict[Path, int]  # how many ids each snapshot had lost

    def has_lost_rows(self) -> bool:
        return any(erased_count(folder) != count for folder, count in self.erased.items())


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
        self._recipe = Recipe(scoring, factory, torch.device(device if "cuda" in device else "cpu"))
        self._snapshots = SnapshotChain(source, self._recipe, folder.absolute())
        self._opening = forks.Lock()
        self._opened: _Opened | None = None
        self._unsaved = 0  # the size of the backlog when it last could not be written
        self._last_write: _LastWrite | None = None  # since the last search

    def search(
        self,
        queries: np.ndarray,
        k: int,
        *,
        biased: bool = True,
        allowed: np.ndarray | None = None,
        regions: RegionQueries | None = None,
    ) -> list[Nearest]:
        """For each of [queries, dimension], the best `k` of the `allowed` photos, or of all.

        A photo with several vectors comes once, under the id of its best (see part_ids.py).
        The answer for a smaller `k` is a prefix of this one. Scores descend over the `FIRST_TIER`.
        Later, what an approximate index missed may follow a lower score: keep that order.
        """
        asked = Queries(extend_queries(queries, biased=biased), regions)
        return self._ask(lambda view: view.search(asked, k, allowed))

    def score(
        self,
        queries: np.ndarray,
        ids: np.ndarray,
        *,
        biased: bool = True,
        regions: RegionQueries | None = None,
    ) -> list[Nearest]:
        """What `search` would say of these ids, in the order given. One that has gone is -inf."""
        asked = Queries(extend_queries(queries, biased=biased), regions)
        each, ids = [asked.take([n]) for n in range(len(asked))], np.asarray(ids, np.int64)
        return self._ask(lambda view: [view.score(query, ids).of_query(0) for query in each])

    def scan(
        self,
        queries: np.ndarray,
        *,
        allowed: np.ndarray | None = None,
        regions: RegionQueries | None = None,
    ) -> Iterator[Nearest]:
        """Every vector of the `allowed` photos, in batches of [queries, ids] by photo number.

        A photo's vectors all come in one batch. Scores may differ from a search's by rounding.
        """
        asked = Queries(extend_queries(queries, biased=True), regions)
        ids = self._ask(lambda view: view.ids(allowed))
        ids = ids[np.lexsort((ids, photo_of(ids)))]
        photos = photo_of(ids)
        for batch in np.split(ids, np.searchsorted(photos, photos[::SCANNED_AT_ONCE])):
            if len(batch):
                found = self._ask(partial(View.score, queries=asked, ids=batch))
                yield found.take(found.visual.min(axis=0, initial=0) > -np.inf)

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """[ids, dimension]. One that has just gone may be zeros."""
        return self._ask(lambda view: view.vectors(np.asarray(ids, np.int64)))

    def regions(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `ids` have regions, as a mask, and the regions of those."""
        return self._ask(lambda view: view.regions(np.asarray(ids, np.int64)))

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
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                opened = self._current()
                answer = question(opened.view)
                if not (attempts_left and opened.has_lost_rows()):  # or it may have read zeros
                    return answer
            except DamagedSnapshot as error:
                logger.info("Setting a snapshot aside: %s", error)
                self._snapshots.set_aside(error.folder)
                self._opened, damage = None, error
        raise CollectionError(
            f"The index is damaged as soon as it is written ({damage}). Check that disk."
        )

    def _current(self) -> _Opened:
        opened = self._opened
        if opened is None or opened.stamp != self._source.stamp() or opened.has_lost_rows():
            with self._opening:
                stamp, opened = self._source.stamp(), self._opened
                if opened is None or opened.stamp != stamp or opened.has_lost_rows():
                    opened = self._opened = self._open(stamp, opened)
        return opened

    def _open(self, stamp: Stamp, before: _Opened | None) -> _Opened:
        backlog = self._shortened_backlog(stamp)
        known = before.snapshots if before else {}
        snapshots = {
            header.folder: known.get(header.folder) or read_segment(header, self._recipe)
            for header in backlog.chain
        }
        newer = Segment(self._newer_rows(stamp, backlog.changed, before), backlog.changed)
        erased = {header.folder: len(header.erased) for header in backlog.chain}
        return _Opened(stamp, snapshots, newer, View([*snapshots.values(), newer]), erased)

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
        vectors = np.zeros((0, self._scoring.dimension), np.float32)
        regions = np.zeros((0, ROW_BYTES), np.uint8)
        kept = Rows(ids[:0], vectors, vectors[:, 0], np.zeros(0, bool), regions)
        if before is not None and before.stamp.catalog == stamp.catalog:
            changed, old = self._source.changed_ids(before.stamp), before.newer.rows
            if changed is not None:
                kept = old.take(np.flatnonzero(np.isin(old.ids, ids) & ~np.isin(old.ids, changed)))
        parts = [kept, *read_rows(self._source, self._scoring, ids[~np.isin(ids, kept.ids)])]
        columns = ([getattr(part, each.name) for part in parts] for each in fields(Rows))
        whole = Rows(*map(np.concatenate, columns))
        return whole.take(np.argsort(whole.ids))
