"""A first pass without FAISS: a full scan of the vectors' most telling axes, in half precision."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from mmsearch.index.first_pass import Recipe, Selection
from mmsearch.index.projection import principal_axes
from mmsearch.index.rows import Rows

WIDTH, SAMPLES = 384, 20_000
ROWS_AT_ONCE = 2048  # as float32, they stay in the processor's cache
CPU = torch.device("cpu")


def write_index(file: BinaryIO, recipe: Recipe, rows: Rows) -> np.ndarray:
    """Returns the map of queries into it."""
    width = min(WIDTH, rows.dimension + 1)
    projection = principal_axes(rows.sample(SAMPLES), recipe.scoring.typical_queries(), width)
    for batch in rows.batches():
        file.write(projection.project(rows.extended(batch), CPU).half().numpy().tobytes())
    return projection.queries.numpy()


def read_index(path: Path, query_map: np.ndarray, rows: Rows, device: torch.device) -> "TorchPass":
    return TorchPass(np.fromfile(path, np.float16).reshape(len(rows), -1), query_map)


class TorchPass:
    def __init__(self, codes: np.ndarray, query_map: np.ndarray) -> None:
        self._codes, self._query_map = torch.from_numpy(codes), torch.from_numpy(query_map)

    def candidates(
        self, queries: np.ndarray, count: int, breadth: int, selection: Selection
    ) -> list[np.ndarray]:
        mapped = torch.from_numpy(queries) @ self._query_map
        scores = torch.cat([mapped @ part.float().T for part in self._codes.split(ROWS_AT_ONCE)], 1)
        scores.masked_fill_(torch.from_numpy(~selection.mask), -torch.inf)
        return list(scores.topk(min(count, selection.count)).indices.numpy())
