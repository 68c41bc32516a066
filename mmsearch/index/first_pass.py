"""The approximate pass over a large snapshot, which proposes rows to score exactly."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, Protocol, cast

import numpy as np
import torch

from mmsearch.index.rows import Rows
from mmsearch.index.source import Scoring
from mmsearch.runtime import forks

# On macOS the wheels of torch and FAISS each bring a libomp, and a process that starts both is
# ended (pytorch/pytorch#149201). Even limiting FAISS to one thread starts it, so it is not loaded.
BACKEND = "torch" if sys.platform == "darwin" else "faiss"


@dataclass(frozen=True)
class Recipe:
    """How a collection's snapshots are made."""

    scoring: Scoring
    factory: str | None
    device: torch.device


@dataclass(frozen=True)
class Selection:
    """The rows that a search may return."""

    mask: np.ndarray  # bool [rows]
    by_filter: bool = False  # and not only by removals

    @forks.cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def share(self) -> float:
        return self.count / len(self.mask)

    @forks.cached_property
    def bitmap(self) -> np.ndarray:
        return np.packbits(self.mask, bitorder="little")


class FirstPass(Protocol):
    def candidates(
        self, queries: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> list[np.ndarray]:
        """For each extended query, at most `count` selected rows. More `breadth` misses fewer."""


class Backend(Protocol):
    """The module faiss_pass or torch_pass."""

    def write_index(self, file: BinaryIO, recipe: Recipe, rows: Rows) -> np.ndarray:
        """Returns the map of queries into the index."""

    def read_index(
        self, path: Path, query_map: np.ndarray, rows: Rows, device: torch.device
    ) -> FirstPass: ...


def backend() -> Backend:
    """Imported on first use, since a small collection needs none."""
    return cast(Backend, import_module(f"mmsearch.index.{BACKEND}_pass"))


def check_factory(factory: object, dimension: int) -> None:
    """Refuse an `index=` that FAISS cannot build. Without FAISS it is only stored, for others."""
    if BACKEND == "faiss":
        from mmsearch.index.factory import empty_index

        empty_index(factory, dimension)
