"""A first pass without FAISS: a full scan of the vectors' most telling axes, in half precision."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from mmsearch.index.first_pass import Recipe, Selection, principal_axes
from mmsearch.index.rows import RowFile, Rows, as_records
from mmsearch.index.snapshot_files import CODES, Arrays, durable

WIDTH, SAMPLES = 384, 20_000
ROWS_AT_ONCE = 2048  # as float32, they stay in the processor's cache
CPU = torch.device("cpu")


def products_with_signs(query: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """By a table of what each value of each byte adds."""
    signs = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0) * np.float32(2) - 1
    tables = query.reshape(-1, 8) @ signs

    def products(codes: np.ndarray) -> np.ndarray:
        total = np.zeros(len(codes), np.float32)
        for table, column in zip(tables, codes.T, strict=True):
            total += table.take(column)
        return total

    return products


def write_index(folder: Path, recipe: Recipe, rows: Rows) -> Arrays:
    width = min(WIDTH, rows.dimension + 1)
    projection = principal_axes(rows.sample(SAMPLES), recipe.scoring.typical_queries(), width)
    with durable(folder / CODES) as file:
        for batch in rows.batches():
            points = projection.project(rows.extended(batch), CPU)
            file.write(as_records(points.half().numpy()).data)
    return {"query_map": np.ascontiguousarray(projection.queries.numpy())}


def read_index(
    folder: Path, query_map: np.ndarray, rows: Rows, device: torch.device
) -> "TorchPass":
    return TorchPass(
        RowFile(folder / CODES, rows.ids, query_map.shape[1], np.float16)[:], query_map
    )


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
