"""`get` and `in`: photos without a query, and so without a model."""

import os
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from mmsearch.catalog import fields, parts, photos
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.naming import find_named, numbers_in
from mmsearch.errors import InputError
from mmsearch.filters.filter import Filter
from mmsearch.filters.sets import absent_photos, among, every_photo, without
from mmsearch.filters.sorting import Sort
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.thumbnails import with_thumbnails

KEYS_FOR_A_PHOTO = 50  # reading a photo's row takes as long as passing this many in an index


def get(
    view: CatalogView, ids: Any, paths: Any, narrowing: Filter, sort: Sort | None, page: slice
) -> Hits[Hit]:
    chosen = narrowing.allowed(view)
    if ids is not None or paths is not None:
        named = np.array(numbers_in(find_named(view, paths, ids)), np.int64)
        chosen = named if chosen is None else named[among(named, chosen)]
    if chosen is not None and (page != slice(0, None) or sort):
        chosen = without(chosen, absent_photos(view))
    wanted = view.revision.photo_count if page.stop is None else page.stop
    if sort:
        sort.warn_if_unknown(view)
        numbers = _sorted(view, chosen, sort, wanted)[page]
    elif chosen is None:
        numbers = photos.present_numbers(view.database, most=wanted)[page]
    else:
        numbers = chosen[page]
    return as_hits(view, read_present(view, numbers))


def contains(view: CatalogView, given: Any) -> bool:
    """An id, a hit, or the path of a file or a folder."""
    paths, ids = ([given], None) if isinstance(given, os.PathLike) else (None, [given])
    try:
        numbers = numbers_in(find_named(view, paths, ids))
    except InputError:
        return False
    return any(read_present(view, np.array([number])) for number in numbers)


def read_present(view: CatalogView, numbers: np.ndarray) -> list[Photo]:
    found = photos.by_number(view.database, numbers.tolist())
    listed = (found.get(number) for number in numbers.tolist())
    return [photo for photo in listed if photo and photo.state == State.PRESENT]


def as_hits(
    view: CatalogView, listed: Sequence[Photo], scores: Sequence[float] | None = None
) -> Hits[Hit]:
    roots, scored = view.roots_of(listed), zip(listed, scores or repeat(None), strict=False)
    typical = {n: times.get(0) for n, times in parts.times(view.database, listed).items()}
    hits = Hits(
        Hit(p.id, roots.path_of(p), p.metadata, score, None, score, seconds=typical.get(p.number))
        for p, score in scored
    )
    return with_thumbnails(view, hits)


def _sorted(view: CatalogView, chosen: np.ndarray | None, sort: Sort, wanted: int) -> np.ndarray:
    """At least the first `wanted` of the chosen photos, or of all. Ties go in the order added."""
    count = view.revision.photo_count
    chosen = None if chosen is None else np.sort(chosen)
    pool = count if chosen is None else len(chosen)
    limit = 2 * min(wanted, pool) * count // max(pool, 1) + 1
    while chosen is None or limit < KEYS_FOR_A_PHOTO * pool:
        listed = fields.in_order(view.database, sort.field, sort.descending, limit)
        if chosen is None:
            kept = without(listed, absent_photos(view))
        else:
            kept = listed[np.isin(listed, chosen, kind="table")]
        numbers = kept[np.sort(np.unique(kept, return_index=True)[1])]
        if len(numbers) >= wanted:
            return numbers
        if len(listed) < limit:
            rest = without(every_photo(view) if chosen is None else chosen, numbers)
            return np.concatenate([numbers, rest])
        limit *= 8
    return np.array([photo.number for photo in sort.order(read_present(view, chosen))], np.int64)
