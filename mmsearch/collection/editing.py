"""Change users' fields, and remove photos and sentences. No file is ever touched."""

import os
from functools import cache
from typing import Any

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog import photos, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots, file_key, folder_key, is_online, read_roots
from mmsearch.errors import InputError
from mmsearch.iteration import chunks
from mmsearch.photos import formats
from mmsearch.search.ids import check_id


def update(catalog: Catalog, fields: dict[str, Any], paths: Any, ids: Any) -> int:
    catalog.require()
    with catalog.writer_lock():
        roots = read_roots(catalog.database)
        numbers, unknown = _select(catalog, roots, paths, ids)
        if unknown:
            raise InputError(
                f"The collection has no photo for {unknown[0]!r}, so nothing was updated. "
                "Check the path or id, or add the photo first."
            )
        with catalog.write() as writer:
            for chunk in chunks(numbers, CHUNK):
                changed = []
                for photo in photos.by_number(catalog.database, chunk).values():
                    merged = (photo.user_metadata | fields).items()
                    own = {name: value for name, value in merged if value is not None}
                    changed.append(photo._replace(user_metadata=own))
                writer.save_photos(changed, roots)
    return len(numbers)


def remove(catalog: Catalog, paths: Any, ids: Any) -> int:
    catalog.require()
    with catalog.writer_lock():
        numbers, _ = _select(catalog, read_roots(catalog.database), paths, ids)
        if numbers:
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


def _select(catalog: Catalog, roots: Roots, paths: Any, ids: Any) -> tuple[set[int], list[str]]:
    """The photos named, and the names that have none. A folder names all that is beneath it."""
    if paths is None and ids is None:
        raise InputError("Say which photos, with paths= or ids=.")
    names = [] if ids is None else [check_id(each) for each in as_list(ids)]
    held = photos.by_id(catalog.database, names)
    numbers = {photo.number for photo in held.values()}
    unknown = [name for name in names if name not in held]
    given = [] if paths is None else [as_user_path(each, "A photo") for each in as_list(paths)]
    wanted = {file_key(path): path for path in map(roots.canonical, given)}
    at = {}
    for root, rows in photos.list_at(catalog.database, roots, wanted):
        for row in rows:  # a missing photo answers to its path only while no other has it
            if row.state != State.MISSING or root.path + row.path not in at:
                at[root.path + row.path] = row.number
    for key, path in wanted.items():
        found = [at[key]] if key in at else []
        if formats.suffix_of(key) in formats.RAW:
            found += [row.number for row in photos.list_twins(catalog.database, roots, key)]
        found = (
            found or photos.numbers_beneath(catalog.database, roots, [folder_key(path)]).tolist()
        )
        numbers.update(found)
        unknown += [] if found else [str(path)]
    return numbers, unknown
