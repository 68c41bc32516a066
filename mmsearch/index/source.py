"""What an index needs from the catalogue and from the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Stamp:
    """One state of one catalogue."""

    catalog: str  # its UUID
    revision: int
    token: str = ""  # tells equal revisions apart, as when a backup is restored and written to


class History(Protocol):
    def stamp(self) -> Stamp:
        """The state now. Called once a search, so it must be cheap."""

    def changed_ids(self, since: Stamp) -> np.ndarray | None:
        """Ids that appeared, went or got another vector or regions after `since`; more do no harm.

        None if `since` is not in this catalogue's past.
        """


class VectorSource(History, Protocol):
    """The searchable vectors of a catalogue, by int64 id. Called from many threads.

    The calls need no common transaction: whatever is committed between two of them is
    reported again by the next `changed_ids`.
    """

    def ids(self) -> np.ndarray:
        """Every searchable id."""

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of at most 10,000 ids that are searchable, in any order, and their vectors."""

    def regions(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for those that have regions, in the format of regions.py."""


@dataclass(frozen=True)
class Scoring:
    """A stored vector v scores `query @ v + bias(v)`."""

    id: str  # the model's: snapshots are kept apart by it
    dimension: int
    bias: Callable[[np.ndarray], np.ndarray]  # [vectors, dimension] to [vectors]
    # A sample of real queries, [queries, dimension], lets a large index spend its bits on the
    # directions that they ask about. Called only to train one.
    typical_queries: Callable[[], np.ndarray | None] = lambda: None
    # What is taken from the bias of each of these ids, whatever its vector.
    handicap: Callable[[np.ndarray], np.ndarray | float] = lambda ids: 0.0
