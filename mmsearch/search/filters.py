"""`folder=`, `taken=` and `where=`: from what the user typed to the photos that pass."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.arguments import as_list, as_user_path
from mmsearch.catalog import fields, photos
from mmsearch.catalog.roots import folder_key
from mmsearch.catalog.values import as_moment, plain
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError

OPERATORS = ("==", "!=", *fields.COMPARISONS)
Condition = Callable[[CatalogView], np.ndarray]


@dataclass(frozen=True)
class Filter:
    key: Hashable
    conditions: list[Condition]

    def allowed(self, view: CatalogView) -> np.ndarray | None:
        """The numbers of the photos that pass, in order; None if there is no condition."""

        def compute() -> np.ndarray:
            passing = (distinct(condition(view)) for condition in self.conditions)
            return reduce(partial(np.intersect1d, assume_unique=True), passing)

        return view.remembered(self.key, compute) if self.conditions else None


def parse_filter(folder: Any, taken: Any, where: Any) -> Filter:
    conditions: list[Condition] = []
    if folder is not None:
        folder = [as_user_path(each, "folder=") for each in as_list(folder)]
        conditions.append(partial(_in_folders, folder))
    if taken is not None and (taken := _period(taken)):
        conditions.append(lambda view: fields.between(view.database, "taken", taken))
    if where is not None:
        if not isinstance(where, Mapping):
            raise InputError(f"where= takes a dict such as {{'album': 'Rome'}}, not {where!r:.80}.")
        where = plain(where)
        for name, wanted in where.items():
            conditions += _conditions(name, wanted)
    return Filter(("filter", repr((folder, taken, where))), conditions)


def distinct(numbers: np.ndarray) -> np.ndarray:
    """np.unique, which hashes integers, is many times slower on a million of them."""
    ordered = np.sort(numbers)
    return ordered[np.diff(ordered, prepend=-1) != 0]


def every_photo(view: CatalogView) -> np.ndarray:
    return view.remembered("present", lambda: photos.present_numbers(view.database))


def without(numbers: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    return numbers[np.isin(numbers, unwanted, invert=True)]


def _period(taken: Any) -> list[tuple[str, bytes]]:
    """Both ends count, to the precision typed. One date is both ends."""
    ends = taken if isinstance(taken, tuple | list) else (taken, taken)
    moments = [end if end is None else as_moment(end) or "" for end in ends]
    if len(moments) != 2 or "" in moments:
        raise InputError(
            "taken= takes a date or a pair of them, with None for an open end, such as "
            f"('2024-06', '2024-08-31'), not {taken!r:.80}."
        )
    first, last = moments
    if first is None and last is None:
        return []
    start, end = fields.key_of(first or "0"), fields.key_of(last or "9") + b"\xff"
    if start > end:
        raise InputError(f"taken= ends ({last}) before it starts ({first}). Swap the two.")
    return [(">=", start), ("<", end)]


def _conditions(name: str, wanted: Any) -> list[Condition]:
    tests = wanted if isinstance(wanted, dict) else {"==": wanted}
    if not tests or not tests.keys() <= set(OPERATORS):
        raise InputError(
            f"where= compares {name!r} with one or more of {', '.join(OPERATORS)}, "
            f"as in {{'>=': 4}}, not with {wanted!r:.80}."
        )
    conditions: list[Condition] = []
    bounds = []
    for sign, given in tests.items():
        comparing = sign in fields.COMPARISONS
        values = given if isinstance(given, list) and not comparing else [given]
        if not all(isinstance(v, fields.Scalar) or (v is None and not comparing) for v in values):
            raise InputError(
                f"where= cannot test {name!r} {sign} {given!r:.80}. Use text or numbers."
            )
        if comparing:
            bounds.append((sign, given))
        else:
            conditions.append(partial(_equal if sign == "==" else _unequal, name, values))
    if bounds:
        conditions.append(lambda view: fields.compared(view.database, name, bounds))
    return conditions


def _equal(name: str, values: list[Any], view: CatalogView) -> np.ndarray:
    found = fields.with_any(view.database, name, [each for each in values if each is not None])
    if None not in values:
        return found
    lacking = without(every_photo(view), fields.with_field(view.database, name))
    return np.concatenate([found, lacking])


def _unequal(name: str, values: list[Any], view: CatalogView) -> np.ndarray:
    return without(every_photo(view), _equal(name, values, view))


def _in_folders(folders: list[Path], view: CatalogView) -> np.ndarray:
    found = [_in_folder(folder, view) for folder in folders]
    return np.concatenate([np.empty(0, np.int64), *found])


def _in_folder(folder: Path, view: CatalogView) -> np.ndarray:
    roots = view.roots
    tries = [[folder_key(roots.canonical(folder))]]
    if not folder.is_absolute():
        # Within an added folder; or else from that folder's own name; or else from here.
        tail = b"" if folder == Path() else folder_key(folder)
        name, _, rest = tail.partition(b"/")
        by_name = [root.path + rest for root in roots if root.path.endswith(b"/" + name + b"/")]
        tries = [[root.path + tail for root in roots], by_name, *tries]
    for keys in tries:
        if len(found := photos.numbers_beneath(view.database, roots, keys)):
            break
    return found
