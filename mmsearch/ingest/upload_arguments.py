"""Checks on what `add_images` and `add_vectors` are given, made before anything is written."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.errors import InputError
from mmsearch.results.ids import check_new_ids


class Label(NamedTuple):
    id: str | None
    fields: dict[str, Any] | None  # None keeps those of a known id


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
