"""Snapshots on disk. Each is a folder that is written once, and then changed only by `erase`.

Whatever belongs to one photo lies in records of a fixed size, so that it can be overwritten where
it is. Nothing here needs torch or a model.
"""

import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy

from mmsearch.index.part_ids import photo_of
from mmsearch.index.regions import ROW_BYTES
from mmsearch.index.rows import ERASED, DamagedSnapshot, RowFile, Rows, as_records, erased_ids
from mmsearch.index.source import History, Stamp
from mmsearch.runtime import forks
from mmsearch.runtime.cache_folder import cache_folder

FORMAT = 2
HEADER, ARRAYS, INDEX = "stamp.json", "rows.safetensors", "index.faiss"
VECTORS, BIASES, REGIONS, CODES = "vectors.f32", "biases.f32", "regions.u8", "codes.u8"
LIST_CODES, LIST_TAGS = "list_codes.u8", "list_tags.u8"  # region_lists.py describes them
TAG = np.dtype([("row", "<u4"), ("scale", "<f4")])
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Header:
    folder: Path
    stamp: Stamp
    erased: np.ndarray
    parent: str | None  # the name of the snapshot whose changes these are
    changes: int  # ids added, replaced or removed; without a parent, all of them
    covers: list[int]  # for each earlier snapshot, how many of its erased ids were read anew
    sizes: dict[str, int]
    checksums: dict[str, int]


def places(folder: Path, catalog: str, recipe: object) -> list[Path]:
    """Where a searcher's snapshots may lie: in its own folder, or else in the user's cache."""
    name = f"{_digest((catalog, folder.name))}-{_digest((FORMAT, recipe))}"
    found = [folder / name]
    with suppress(OSError):
        found.append(cache_folder() / "snapshots" / _digest(folder) / name)
    return found


def is_of_format_1(place: Path) -> bool:
    return "-" not in place.name


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def subfolders(folder: Path) -> list[Path]:
    try:
        return [each for each in folder.iterdir() if each.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_header(folder: Path) -> Header | None:
    """None unless the snapshot is finished and its files have the right sizes."""
    try:
        fields = json.loads((folder / HEADER).read_bytes())
        header = Header(folder, Stamp(**fields.pop("stamp")), erased_ids(folder), **fields)
        whole = all((folder / name).stat().st_size == n for name, n in header.sizes.items())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return header if whole and not folder.suffix else None


def read_arrays(header: Header) -> Arrays:
    verify(header, ARRAYS)
    return safetensors.numpy.load((header.folder / ARRAYS).read_bytes())


def verify(header: Header, name: str) -> None:
    if name in header.checksums and _checksum(header.folder / name) != header.checksums[name]:
        raise DamagedSnapshot(header.folder, f"{name} has changed")


def open_rows(folder: Path, arrays: Arrays, dimension: int) -> Rows:
    ids, has_regions = arrays["ids"], arrays["has_regions"]
    vectors = RowFile(folder / VECTORS, ids, dimension, np.float32)
    biases = RowFile(folder / BIASES, ids, 1, np.float32)[:].flatten()
    regions = RowFile(folder / REGIONS, ids[has_regions], ROW_BYTES, np.uint8)
    return Rows(ids, vectors, biases, has_regions, regions)


def write_snapshot(
    within: Path,
    stamp: Stamp,
    chain: list[Header],
    changed: np.ndarray,
    batches: Iterable[Rows],
    write_indexes: Callable[[Path, Arrays], Arrays],
) -> None:
    """Add to the `chain` the `batches`, which are what is left of the `changed` ids."""
    final = within / f"{stamp.revision}-{uuid.uuid4().hex[:8]}"
    folder = final.with_suffix(".partial")
    folder.mkdir()
    try:
        arrays = _write_rows(folder, batches) | {"replaces": changed if chain else changed[:0]}
        arrays |= write_indexes(folder, arrays)
        with durable(folder / ARRAYS) as file:
            file.write(safetensors.numpy.save(arrays))
        files = {each.name: each for each in folder.iterdir()}
        fields = {
            "stamp": asdict(stamp),
            "parent": chain[-1].folder.name if chain else None,
            "changes": len(changed),
            "covers": [len(each.erased) for each in chain],
            # Whoever has loaded the index goes on using it, though `erase` may delete its file.
            "sizes": {name: each.stat().st_size for name, each in files.items() if name != INDEX},
            "checksums": {name: _checksum(files[name]) for name in files.keys() & {ARRAYS, INDEX}},
        }
        with durable(folder / HEADER) as file:
            file.write(json.dumps(fields).encode())
        folder.rename(final)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _write_rows(folder: Path, batches: Iterable[Rows]) -> Arrays:
    ids, has_regions = [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    with (
        durable(folder / VECTORS) as vectors,
        durable(folder / BIASES) as biases,
        durable(folder / REGIONS) as regions,
    ):
        for rows in batches:
            vectors.write(as_records(rows.vectors[:]).data)
            biases.write(as_records(rows.biases[:, None]).data)
            regions.write(as_records(rows.regions[:]).data)
            ids.append(rows.ids)
            has_regions.append(rows.has_regions)
    return {"ids": np.concatenate(ids), "has_regions": np.concatenate(has_regions)}


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """To append to."""
    with path.open("ab") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc


def erase(folder: Path, source: History, photos: np.ndarray) -> None:
    """Overwrite all that any snapshot holds of these photos, after their change is committed.

    Searchers read an erased photo from the catalogue again, so it may live on, and erasing it
    twice does no harm. Raises OSError if a file cannot be changed.
    """
    own = places(folder.absolute(), source.stamp().catalog, None)
    catalog = own[0].name.partition("-")[0]
    recipes = {each for place in own for each in subfolders(place.parent)}
    for cached in own[1:]:  # also under paths that the collection once had, and of format 1
        elsewhere = cached.parents[1].glob("*/*")
        recipes |= {each for each in elsewhere if catalog in each.name or is_of_format_1(each)}
    for recipe in sorted(filter(subfolders, recipes)):
        # Another model's writer may delete the whole recipe meanwhile.
        with suppress(FileNotFoundError), forks.file_lock(recipe / "lock", -1):
            for snapshot in subfolders(recipe):
                header = read_header(snapshot) if catalog in recipe.name else None
                # In another catalogue, or in what a restored one forgot, ids mean other photos.
                is_ours = header and source.changed_ids(header.stamp) is not None
                if not (header and is_ours and _erase_within(header, photos)):
                    _delete(snapshot)


def _erase_within(header: Header, photos: np.ndarray) -> bool:
    """False if the snapshot is too damaged to tell where they are."""
    try:
        arrays, folder = read_arrays(header), header.folder
    except DamagedSnapshot:
        return False
    gone = np.isin(photo_of(arrays["ids"]), photos)
    if not gone.any():
        return True
    with durable(folder / ERASED) as log:  # first, so that readers know why a row is zeros
        log.truncate(header.erased.nbytes)
        log.write(arrays["ids"][gone & ~np.isin(arrays["ids"], header.erased)].data)
    for name in header.sizes.keys() & {VECTORS, BIASES, CODES}:
        _zero(folder / name, len(gone), np.flatnonzero(gone))
    has_regions = arrays["has_regions"]
    _zero(folder / REGIONS, has_regions.sum(), np.flatnonzero(gone[has_regions]))
    if CODES not in header.sizes:  # a kind of index that keeps the codes in its own file
        (folder / INDEX).unlink(missing_ok=True)
    return LIST_TAGS not in header.sizes or _erase_from_lists(folder, arrays, gone)


def _erase_from_lists(folder: Path, arrays: Arrays, gone: np.ndarray) -> bool:
    """It reads the tags of only those runs that have one of the rows."""
    tagged, runs = np.append(False, gone), arrays["list_starts"]
    for run in set(np.searchsorted(arrays["run_rows"], np.flatnonzero(gone), "right").tolist()):
        first, end = runs[max(0, run - 1), [0, -1]]
        rows = np.fromfile(folder / LIST_TAGS, TAG, end - first, offset=first * TAG.itemsize)["row"]
        if rows.max() >= len(tagged):
            return False
        entries = first + np.flatnonzero(tagged[rows])
        for name in (LIST_CODES, LIST_TAGS):  # the tags last: they find the codes after a kill
            _zero(folder / name, runs[-1, -1], entries)
    return True


def _zero(path: Path, count: int, chosen: np.ndarray) -> None:
    """Some of the `count` equal records of a file."""
    if len(chosen):
        mapped = np.memmap(path, np.uint8, "r+")
        mapped.reshape(count, -1)[chosen] = 0
        mapped.flush()


def _delete(snapshot: Path) -> None:
    shutil.rmtree(snapshot, ignore_errors=True)
    for file in snapshot.glob("*"):  # on Windows, one that another process has open
        os.truncate(file, 0)
