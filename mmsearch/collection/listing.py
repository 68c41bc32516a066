"""Photos without a query, and so without a model: by their ids, paths and fields."""

import os
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog import fields, parts, photos
from mmsearch.catalog.folders import spellings
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import file_key, folder_key
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.filter import Filter
from mmsearch.filters.sets import absent_photos, among, every_photo, without
from mmsearch.filters.sorting import Sort, warn_if_unknown
from mmsearch.photos import formats
from mmsearch.results.hits import Hit, Hits
from mmsearch.results.ids import check_ids
from mmsearch.results.stored import attached

KEYS_FOR_A_PHOTO = 50  # reading a photo's row takes as long as passing this many in an index


class Named(NamedTuple):
    name: str
    numbers: list[int]  # none for an unknown name, and many for a folder
    path: Path | None = None  # as the catalogue would spell it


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
        warn_if_unknown(view, sort.field, "sort")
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


def sample(view: CatalogView, count: int) -> Hits[Hit]:
    """At most `count` photos, spread evenly over the collection."""
    numbers = every_photo(view)
    return as_hits(view, read_present(view, numbers[:: len(numbers) // count + 1]))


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
        Hit(
            p.id,
            roots.path_of(p),
            p.metadata,
            s,
            None,
            s,
            seconds=typical.get(p.number),
            added=p.added,
        )
        for p, s in scored
    )
    return attached(view, hits)


def find_named(view: CatalogView, paths: Any, ids: Any) -> list[Named]:
    """One for each id and then for each path, in the order given."""
    names = [] if ids is None else check_ids(ids)
    held = photos.numbers_of(view.database, names)
    named = [Named(name, [held[name]] if name in held else []) for name in names]
    return named if paths is None else named + _at_paths(view, paths)


def numbers_in(named: list[Named]) -> list[int]:
    return list(dict.fromkeys(number for each in named for number in each.numbers))


def _at_paths(view: CatalogView, paths: Any) -> list[Named]:
    database, roots = view.database, view.roots
    given = [as_user_path(each, "A photo") for each in as_list(paths)]
    spelt = [[roots.canonical(each) for each in spellings(path)] for path in given]
    for choices in spelt:  # a link's file may be held under its own name
        choices += [each.resolve() for each in choices if os.path.islink(each) and each.is_file()]
    at = {}
    for root, rows in photos.list_at(database, roots, {file_key(p) for ps in spelt for p in ps}):
        for row in rows:  # an absent photo answers to its path only while no other has it
            if row.state == State.PRESENT or root.path + row.path not in at:
                at[root.path + row.path] = row.number
    named = []
    for choices in spelt:
        for path in choices:
            found = [at[key]] if (key := file_key(path)) in at else []
            if formats.suffix_of(key) in formats.TWINS:
                found += [row.number for row in photos.list_twins(database, roots, key)]
            found = found or sorted(
                photos.numbers_beneath(database, roots, [folder_key(path)]).tolist()
            )
            if found:
                break
        named.append(Named(str(choices[0]), found, path if found else choices[0]))
    return named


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
