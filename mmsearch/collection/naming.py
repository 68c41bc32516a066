"""The photos that `paths=` and `ids=` name."""

import os
from typing import Any, NamedTuple

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog import photos
from mmsearch.catalog.folders import spellings
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import file_key, folder_key
from mmsearch.catalog.view import CatalogView
from mmsearch.photos import formats
from mmsearch.results.ids import check_ids


class Named(NamedTuple):
    name: str
    numbers: list[int]  # none for an unknown name, and many for a folder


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
        for row in rows:  # a missing photo answers to its path only while no other has it
            if row.state != State.MISSING or root.path + row.path not in at:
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
        named.append(Named(str(choices[0]), found))
    return named
