"""One snapshot on disk: a folder that is written once and renamed into place."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy
import torch

from mmsearch.index.first_pass import Recipe, backend
from mmsearch.index.rows import DamagedSnapshot, Rows, VectorFile, checksums
from mmsearch.index.segment import Segment
from mmsearch.index.source import Stamp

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
        arrays = _read_arrays(header)
        vectors = VectorFile(folder / VECTORS, dimension, arrays["checksums"])
        if INDEX not in header.sizes:
            return Segment(Rows(arrays["ids"], vectors[:], arrays["biases"]), arrays["replaces"])
        rows = Rows(arrays["ids"], vectors, arrays["biases"])
        first_pass = backend().read_index(folder / INDEX, arrays["query_map"], rows, device)
    except (OSError, RuntimeError) as error:  # the latter: a format that this FAISS does not know
        raise DamagedSnapshot(folder, error) from error
    return Segment(rows, arrays["replaces"], first_pass)


def read_biases(header: Header) -> tuple[np.ndarray, np.ndarray]:
    """A snapshot's ids and their biases."""
    try:
        arrays = _read_arrays(header)
    except OSError as error:
        raise DamagedSnapshot(header.folder, error) from error
    return arrays["ids"], arrays["biases"]


def _read_arrays(header: Header) -> dict[str, np.ndarray]:
    if any(_checksum(header.folder / name) != crc for name, crc in header.checksums.items()):
        raise DamagedSnapshot(header.folder, "its files have changed")
    return safetensors.numpy.load((header.folder / ARRAYS).read_bytes())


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
    rows = Rows(arrays["ids"], vectors, arrays["biases"])
    with _durable(folder / INDEX) as file:
        return np.ascontiguousarray(backend().write_index(file, recipe, rows))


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
