"""Checks on what `add_images` and `add_vectors` are given, made before anything is written."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mmsearch.arguments import as_array
from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.errors import InputError
from mmsearch.ingest.batches import COMMIT_PHOTOS
from mmsearch.search.ids import check_new_ids

SHORTEST = 1e-15  # the square of a shorter length is too small for float32


class Label(NamedTuple):
    id: str | None
    fields: dict[str, Any] | None  # None keeps those of a known id


def check_vectors(given: Any, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The vectors as [photos, dimension], and their lengths."""
    advice = f"Pass an array of [photos, {dimension}] from this model's encode_images."
    try:
        vectors = as_array(given)
    except (ValueError, TypeError):
        raise InputError(f"The vectors do not make an array. {advice}") from None
    vectors = vectors.reshape(-1, dimension) if vectors.shape in ((0,), (dimension,)) else vectors
    if vectors.dtype.kind not in "fiu" or vectors.shape[1:] != (dimension,):
        raise InputError(f"The vectors are {vectors.dtype} of shape {vectors.shape}. {advice}")
    lengths = np.empty(len(vectors), np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, len(vectors), COMMIT_PHOTOS):
            rows = vectors[start : start + COMMIT_PHOTOS].astype(np.float32, copy=False)
            lengths[start : start + len(rows)] = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths < SHORTEST))):
        raise InputError(f"Vector {bad[0]} has NaN or infinity in it, or is all zeros. {advice}")
    return vectors, lengths


def check_labels(
    catalog: Catalog, ids: Any, metadata: Any, count: int | None
) -> tuple[Iterator[Label], int | None]:
    """Each photo's id and fields. And how many photos there must be, if anything says so."""
    lists: dict[str, list[Any]] = {}
    shared = check_metadata(metadata) if is_one_row(metadata) else None
    if ids is not None:
        lists["ids"] = check_new_ids(ids)
    if metadata is not None and shared is None:
        lists["metadata"] = check_rows(metadata)
    for name, items in lists.items():
        count = len(items) if count is None else count
        if len(items) != count:
            raise InputError(f"{name}= has {len(items)} items for {count} photos. Give one each.")
    if ids is not None and catalog.exists():
        _check_not_reserved(catalog, lists["ids"])
    each_id = lists.get("ids", repeat(None))
    return map(Label, each_id, lists.get("metadata", repeat(shared))), count


def _check_not_reserved(catalog: Catalog, ids: list[str]) -> None:
    """An id that the collection generates may be given only to replace an image or vector."""
    prefix = catalog.revision().id_prefix
    generated = [each for each in ids if each.startswith(prefix) and each[len(prefix) :].isdigit()]
    held = photos.by_id(catalog.database, generated)
    for each in generated:
        if each not in held or held[each].file is not None:
            raise InputError(
                f"The id {each!r} is one that the collection keeps for a file or for a later "
                "photo. Choose another id; a file is refreshed by add()."
            )
