"""One snapshot on disk: a folder that is written once and renamed into place."""

import json
import logging
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import faiss
import numpy as np
import safetensors.numpy
import torch

from mmsearch.index.factory import build_from_factory
from mmsearch.index.first_pass import FirstPass
from mmsearch.index.quantised import build_quantised
from mmsearch.index.rows import DamagedSnapshot, Rows, VectorFile, checksums
from mmsearch.index.segment import Segment
from mmsearch.index.source import Scoring, Stamp

logger = logging.getLogger(__name__)

FORMAT = 1
EXACT_LIMIT = 20_000  # up to here a full scan is about as fast as an index
HEADER, VECTORS, ARRAYS, INDEX = "stamp.json", "vectors.f32", "rows.safetensors", "index.faiss"


@dataclass(frozen=True)
class Header:
    folder: Path
    stamp: Stamp
    model: str
    parent: str | None  # the name of the snapshot whose changes these are
    changes: int  # ids added, replaced or removed; without a parent, all of them
    sizes: dict[str, int]
    checksums: dict[str, int]


def read_header(folder: Path) -> Header | None:
    """None unless the snapshot is finished and its files have the right sizes."""
    try:
        fields = json.loads((folder / HEADER).read_bytes())
        header = Header(folder, Stamp(**fields.pop("stamp")), **fields)
        whole = all((folder / name).stat().st_size == n for name, n in header.sizes.items())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return header if whole and not folder.suffix else None


def read_segment(header: Header, dimension: int, device: torch.device) -> Segment:
    folder = header.folder
    try:
        if any(_checksum(folder / name) != crc for name, crc in header.checksums.items()):
            raise DamagedSnapshot(folder, "its files have changed")
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        vectors = VectorFile(folder / VECTORS, dimension, arrays["checksums"])
        if INDEX not in header.sizes:
            return Segment(Rows(arrays["ids"], vectors[:], arrays["biases"]), arrays["replaces"])
        with (folder / INDEX).open("rb") as file:  # FAISS cannot open every path on Windows
            index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
    except (OSError, RuntimeError) as error:  # the latter: a format that this FAISS does not know
        raise DamagedSnapshot(folder, error) from error
    rows = Rows(arrays["ids"], vectors, arrays["biases"])
    return Segment(rows, arrays["replaces"], FirstPass(index, arrays["query_map"], rows, device))


@dataclass(frozen=True)
class Recipe:
    """How a collection's snapshots are made."""

    scoring: Scoring
    factory: str | None
    device: torch.device


def write_snapshot(
    within: Path,
    recipe: Recipe,
    stamp: Stamp,
    parent: Header | None,
    changed: np.ndarray,
    batches: Iterable[Rows],
) -> Path:
    """Store `batches`, which are what is left of the `changed` ids, and index them if many."""
    final = within / f"{stamp.revision}-{uuid.uuid4().hex[:8]}"
    partial = final.with_suffix(".partial")
    partial.mkdir()
    try:
        arrays = _write_vectors(partial / VECTORS, batches)
        arrays["replaces"] = changed if parent else changed[:0]
        if len(arrays["ids"]) > EXACT_LIMIT:
            arrays["query_map"] = _write_index(partial, recipe, arrays)
        with _durable(partial / ARRAYS) as file:
            file.write(safetensors.numpy.save(arrays))
        files = list(partial.iterdir())
        fields = {
            "stamp": asdict(stamp),
            "model": recipe.scoring.id,
            "parent": parent.folder.name if parent else None,
            "changes": len(changed),
            "sizes": {each.name: each.stat().st_size for each in files},
            "checksums": {each.name: _checksum(each) for each in files if each.name != VECTORS},
        }
        with _durable(partial / HEADER) as file:
            file.write(json.dumps(fields).encode())
        return partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_vectors(path: Path, batches: Iterable[Rows]) -> dict[str, np.ndarray]:
    columns = [(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.uint32))]
    with _durable(path) as file:
        for rows in batches:
            file.write(rows.vectors[:].tobytes())
            columns.append((rows.ids, rows.biases, checksums(rows.vectors[:])))
    joined = map(np.concatenate, zip(*columns, strict=True))
    return dict(zip(("ids", "biases", "checksums"), joined, strict=True))


def _write_index(folder: Path, recipe: Recipe, arrays: dict[str, np.ndarray]) -> np.ndarray:
    vectors = VectorFile(folder / VECTORS, recipe.scoring.dimension, arrays["checksums"])
    index, query_map = _build(recipe, Rows(arrays["ids"], vectors, arrays["biases"]))
    with _durable(folder / INDEX) as file:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        except RuntimeError as error:  # how FAISS passes on the file's own error
            raise OSError(f"cannot write {INDEX}") from error
    return np.ascontiguousarray(query_map)


def _build(recipe: Recipe, rows: Rows) -> tuple[faiss.Index, np.ndarray]:
    queries = recipe.scoring.typical_queries()
    if recipe.factory is not None:
        try:
            return build_from_factory(recipe.factory, rows, queries, recipe.device)
        except RuntimeError as error:
            message = "Using the automatic index: %r cannot be built on %d vectors: %s"
            logger.warning(message, recipe.factory, len(rows), error)
    try:
        return build_quantised(rows, queries, recipe.device)
    except torch.OutOfMemoryError:
        logger.warning("Building the index on the CPU, as the GPU is out of memory.")
        return build_quantised(rows, queries, torch.device("cpu"))


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc
