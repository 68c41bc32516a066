"""Change users' fields, and remove photos and sentences. No file is ever touched."""

import os
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.records import Photo
from mmsearch.catalog.roots import is_online, read_roots
from mmsearch.catalog.values import check_metadata, check_rows, is_one_row
from mmsearch.collection.naming import find_named, numbers_in
from mmsearch.errors import InputError
from mmsearch.filters.filter import parse_filter
from mmsearch.filters.sets import among
from mmsearch.runtime.iteration import chunks


def update(catalog: Catalog, fields: Any, paths: Any, ids: Any) -> int:
    if paths is None and ids is None:
        raise InputError("Say which photos, with paths= or ids=.")
    rows = None if is_one_row(fields) else check_rows(fields)
    shared = check_metadata(fields) if rows is None else None
    with catalog.writer_lock():
        view = catalog.view()
        named = find_named(view, paths, ids)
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
        changes: dict[int, dict[str, Any]] = {}
        for each, row in zip(named, repeat(shared) if rows is None else rows, strict=False):
            for number in each.numbers:
                changes[number] = changes[number] | (row or {}) if number in changes else row or {}
        with catalog.write() as writer:
            for chunk in chunks(changes, CHUNK):
                changed = []
                for number, photo in photos.by_number(catalog.database, chunk).items():
                    merged = (photo.user_metadata | changes[number]).items()
                    own = {name: value for name, value in merged if value is not None}
                    changed.append(photo._replace(user_metadata=own))
                writer.save_photos(changed, view.roots)
    return len(changes)


def remove(catalog: Catalog, paths: Any, ids: Any, where: Any) -> int:
    if paths is None and ids is None and where is None:
        raise InputError("Say which photos, with where=, paths= or ids=.")
    narrowing = parse_filter(None, None, where)
    if where is not None and not (narrowing.where and all(narrowing.where)):
        raise InputError("An empty where= could mean every photo. Give a condition.")
    with catalog.writer_lock():
        view = catalog.view()
        passing, doubts, _ = narrowing.select(view)
        if doubts:
            raise InputError(f"Nothing was removed. {doubts[0].message}")
        if paths is not None or ids is not None:
            named = np.array(numbers_in(find_named(view, paths, ids)), np.int64)
            passing = named if passing is None else named[among(named, passing)]
        if numbers := [] if passing is None else passing.tolist():
            with catalog.write() as writer:
                writer.remove_photos(numbers)
    return len(numbers)


def prune(catalog: Catalog) -> int:
    catalog.require()
    with catalog.writer_lock():
        roots, online = read_roots(catalog.database), cache(is_online)

        def is_lost(photo: Photo) -> bool:
            assert photo.file is not None
            key = roots.key_of(photo.file)
            if not online(roots.owner(key).path):
                return False
            try:
                status = os.stat(key)
            except OSError as error:
                return isinstance(error, FileNotFoundError | NotADirectoryError)
            # It may have come back since the last refresh.
            return (status.st_size, status.st_mtime_ns) != photo.file[2:4]

        numbers = [photo.number for photo in photos.missing(catalog.database) if is_lost(photo)]
        with catalog.write() as writer:
            writer.remove_photos(numbers)
            writer.drop_unused_contents()
    return len(numbers)


def remove_sentences(catalog: Catalog, texts: list[str]) -> int:
    catalog.require()
    with catalog.write() as writer:
        numbers = list(sentences.numbers_of(catalog.database, texts).values())
        writer.remove_sentences(numbers)
    return len(numbers)
