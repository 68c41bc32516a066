"""Change users' fields, and remove photos and sentences. No file is ever touched."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.fingerprint import is_unchanged
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import gone_test, is_online, read_roots
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.listing import Named, find_named, numbers_in
from mmsearch.errors import InputError
from mmsearch.filters.filter import Filter, parse_filter
from mmsearch.filters.sets import among
from mmsearch.runtime.iteration import chunks


def update(catalog: Catalog, fields: Any, paths: Any, ids: Any, narrowing: Filter) -> int:
    rows = None if is_one_row(fields) else check_rows(fields)
    shared = check_metadata(fields) if rows is None else None
    with catalog.writer_lock():
        view = catalog.view()
        named = find_named(view, paths, ids)
        chosen = _chosen(view, None if paths is ids is None else named, narrowing, "updated")
        if unknown := [each.name for each in named if not each.numbers]:
            raise InputError(
                f"The collection has no photo for {unknown[0]!r}, so nothing was updated. "
                "Check the path or id, or add the photo first."
            )
        if rows is not None and (len(rows) != len(named) or (paths is None) == (ids is None)):
            raise InputError(
                f"There are {len(rows)} rows of fields for {len(named)} ids or paths, so nothing "
                "was updated. Give one dict for all, or one for each of either ids= or paths=."
            )
        changes = dict.fromkeys(chosen, shared or {})
        for each, row in zip(named, rows or (), strict=False):
            for number in changes.keys() & each.numbers:
                changes[number] = changes[number] | (row or {})
        with catalog.write() as writer:
            for chunk in chunks(changes, CHUNK):
                changed = []
                for number, photo in photos.by_number(catalog.database, chunk).items():
                    merged = (photo.user_metadata | changes[number]).items()
                    own = {name: value for name, value in merged if value is not None}
                    changed.append(photo._replace(user_metadata=own))
                writer.save_photos(changed, view.roots)
    return len(changes)


def remove(catalog: Catalog, paths: Any, ids: Any, narrowing: Filter) -> int:
    with catalog.writer_lock():
        view = catalog.view()
        named = None if paths is None and ids is None else find_named(view, paths, ids)
        numbers = _chosen(view, named, narrowing, "removed")
        is_whole = not (narrowing.taken or narrowing.where or narrowing.folders is not None)
        places = [each.path for each in named or () if each.path and is_whole]
        if numbers or places:
            with catalog.write() as writer:
                writer.forget(numbers, view.roots, places)
    return len(numbers)


def strict_filter(folder: Any, taken: Any, where: Any) -> Filter:
    """Refuses the filters that do no harm in a search, but might pass more than was meant."""
    narrowing = parse_filter(folder, taken, where)
    if where is not None and not (narrowing.where and all(narrowing.where)):
        raise InputError("An empty where= could mean every photo. Give a condition.")
    if taken is not None and not narrowing.taken:
        raise InputError("With two open ends, taken= could mean every photo. Give a date.")
    if Path() in (narrowing.folders or ()):
        raise InputError("folder='.' could mean every photo. Give the folder's whole path.")
    if len(narrowing.taken) > 1:
        raise InputError(f"taken={taken!r} is more than one period. Give its year and its months.")
    return narrowing


def _chosen(
    view: CatalogView, named: list[Named] | None, narrowing: Filter, done: str
) -> list[int]:
    passing, doubts, _ = narrowing.select(view)
    if doubts:
        raise InputError(f"Nothing was {done}. {doubts[0].message}")
    if named is not None:
        numbers = np.array(numbers_in(named), np.int64)
        passing = numbers if passing is None else numbers[among(numbers, passing)]
    if passing is None:
        raise InputError("Say which photos, with paths= or ids=, or folder=, taken= or where=.")
    return passing.tolist()


def prune(catalog: Catalog) -> int:
    with catalog.writer_lock():
        roots, online = read_roots(catalog.database), cache(is_online)
        is_gone = gone_test()

        def is_lost(photo: Photo) -> bool:
            assert photo.file is not None
            key = roots.key_of(photo.file)
            if not online(roots.owner(key).path):
                return False
            # It may have come back since the last refresh, or another file may have its name.
            return is_gone(key) or (os.path.exists(key) and not is_unchanged(key, photo.file))

        lost = filter(is_lost, photos.missing(catalog.database))
        numbers = [p.number for p in (*lost, *photos.missing(catalog.database, State.HIDDEN))]
        with catalog.write() as writer:
            writer.forget(numbers, roots)
    return len(numbers)


def remove_sentences(catalog: Catalog, texts: list[str]) -> int:
    with catalog.write() as writer:
        numbers = list(sentences.numbers_of(catalog.database, texts).values())
        writer.remove_sentences(numbers)
    return len(numbers)
