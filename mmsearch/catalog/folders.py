"""The photos in the folders that a user names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice, product
from pathlib import Path

import numpy as np
from sqlalchemy import BigInteger, LargeBinary, Select, and_, bindparam, cast, column, select, text

from mmsearch.catalog import photos, tables
from mmsearch.catalog.database import Database, gather, joined
from mmsearch.catalog.roots import Roots, folder_key, folders_above, name_of, parent_of
from mmsearch.runtime.iteration import chunks

MOST_SPELLINGS = 256
MOST_SEEKS = 100_000  # one for each folder in each root; beyond this, every path is read once


def spellings(path: Path) -> list[Path]:
    """As typed, then with each name's accents composed or decomposed, as macOS stores them."""
    forms = [
        dict.fromkeys([part, *(unicodedata.normalize(form, part) for form in ("NFD", "NFC"))])
        for part in path.parts
    ]
    mixed = (Path(*parts) for parts in islice(product(*forms), MOST_SPELLINGS))
    whole = (Path(unicodedata.normalize(form, os.fspath(path))) for form in ("NFD", "NFC"))
    return list(dict.fromkeys([*mixed, *whole]))


def in_folders(database: Database, roots: Roots, folders: Sequence[Path]) -> np.ndarray:
    """A relative name lies within an added folder, or else starts with one's, or else from here."""
    relative = {
        folder: [b"" if each == Path() else folder_key(each) for each in spellings(folder)]
        for folder in folders
        if not folder.is_absolute()
    }
    within = _within_roots(database, roots, {tail for each in relative.values() for tail in each})
    by_name = defaultdict(list)
    for root in roots:
        by_name[name_of(root.path[:-1])].append(root.path)
    found, elsewhere = list(within.values()), []
    for folder in folders:
        tails = relative.get(folder, [])
        if any(len(within[tail]) for tail in tails):
            continue
        parts = (tail.partition(b"/") for tail in tails)
        named = [path + rest for name, _, rest in parts for path in by_name.get(name, ())]
        if named and len(numbers := photos.numbers_beneath(database, roots, named)):
            found.append(numbers)
        else:
            elsewhere += [folder_key(roots.canonical(each)) for each in spellings(folder)]
    return joined([*found, photos.numbers_beneath(database, roots, elsewhere)])


def _within_roots(database: Database, roots: Roots, tails: set[bytes]) -> dict[bytes, np.ndarray]:
    """For each relative folder, its photos in all of the roots."""
    starts: list[tuple[int, bytes]] = []  # where a root's files may be recorded: in it or above it
    whole = defaultdict(list)  # the roots that are themselves within another's folder of that name
    for root in roots if tails else ():
        for outer in roots.above(root.path):
            starts.append((outer.number, path := root.path[len(outer.path) :]))
            for tail in tails.intersection(folders_above(path)):
                whole[tail].append(root.path)
    if len(tails) * len(starts) > MOST_SEEKS:
        return _by_reading_paths(database, roots, tails)
    found = {tail: [photos.numbers_beneath(database, roots, whole[tail])] for tail in whole}
    for chunk in chunks(starts, database.most_values()):
        statement = _beneath_starts(chunk)
        for tail in tails:
            ends = (tail, tail[:-1] + b"0") if tail else (b"", b"\xff" * 2)  # 0 follows /
            numbers = database.numbers(statement, first=ends[0], after=ends[1])
            found.setdefault(tail, []).append(numbers)
    return {tail: joined(found.get(tail, [])) for tail in tails}


def _by_reading_paths(
    database: Database, roots: Roots, tails: set[bytes]
) -> dict[bytes, np.ndarray]:
    photo, by_folder = tables.photos.c, defaultdict(list)
    found: dict[bytes, list[int]] = {tail: [] for tail in tails}
    for number, root, path in database.tuples(select(photo.number, photo.root, photo.path)):
        if root in roots:
            by_folder[roots[root].path + parent_of(path)].append(number)
    for folder, numbers in by_folder.items():
        within = (folder[len(root.path) :] for root in roots.above(folder))
        for tail in tails.intersection(chain([b""], *map(folders_above, within))):
            found[tail] += numbers
    return {tail: np.array(numbers, np.int64) for tail, numbers in found.items()}


def _beneath_starts(starts: Iterable[tuple[int, bytes]]) -> Select[tuple[str]]:
    """One statement for many roots, since running one costs more than a thousand of its seeks."""
    listed = list(starts)
    paths = {path: f"path{place}" for place, (_, path) in enumerate(listed)}
    rows = ", ".join(f"({root:d}, :{paths[path]})" for root, path in listed)
    values = text(f"VALUES {rows}").bindparams(**{name: path for path, name in paths.items()})
    table = values.columns(column("column1", BigInteger), column("column2", LargeBinary)).subquery()
    root, start = table.c
    first, after = (
        cast(start.op("||")(bindparam(name, type_=LargeBinary)), LargeBinary)
        for name in ("first", "after")
    )
    photo = tables.photos.c
    beneath = and_(photo.root == root, photo.path >= first, photo.path < after)
    # An outer join, because SQLite may not reorder one, and would scan the photos if it could.
    return gather(photo.number).select_from(table.outerjoin(tables.photos, beneath))
