"""`folder=`, `taken=` and `where=`: from what the user typed to the photos that pass."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from mmsearch.arguments import as_list
from mmsearch.catalog import fields, photos
from mmsearch.catalog.records import Head
from mmsearch.catalog.roots import folder_key
from mmsearch.collection.store import Store, as_user_path
from mmsearch.collection.values import as_moment, plain
from mmsearch.errors import InputError

OPERATORS = ("==", "!=", *fields.COMPARISONS)
Condition = Callable[[Store, Head], np.ndarray]


@dataclass(frozen=True)
class Filter:
    key: Hashable
    conditions: list[Condition]

    def allowed(self, store: Store, head: Head) -> np.ndarray | None:
        """The numbers of the photos that pass, in order; None if there is no condition."""

        def compute() -> np.ndarray:
            passing = (distinct(condition(store, head)) for condition in self.conditions)
            return reduce(partial(np.intersect1d, assume_unique=True), passing)

        return store.remembered(head, self.key, compute) if self.conditions else None


def parse_filter(folder: Any, taken: Any, where: Any) -> Filter:
    conditions: list[Condition] = []
    if folder is not None:
        folder = [as_user_path(each, "folder=") for each in as_list(folder)]
        conditions.append(partial(_in_folders, folder))
    if taken is not None and (taken := _period(taken)):
        conditions.append(lambda store, _: fields.between(store.database, "taken", taken))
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


def every_photo(store: Store, head: Head) -> np.ndarray:
    return store.remembered(head, "present", lambda: photos.present_numbers(store.database))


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
        conditions.append(lambda store, _: fields.compared(store.database, name, bounds))
    return conditions


def _equal(name: str, values: list[Any], store: Store, head: Head) -> np.ndarray:
    found = fields.with_any(store.database, name, [each for each in values if each is not None])
    if None not in values:
        return found
    lacking = without(every_photo(store, head), fields.with_field(store.database, name))
    return np.concatenate([found, lacking])


def _unequal(name: str, values: list[Any], store: Store, head: Head) -> np.ndarray:
    return without(every_photo(store, head), _equal(name, values, store, head))


def _in_folders(folders: list[Path], store: Store, head: Head) -> np.ndarray:
    found = [_in_folder(folder, store, head) for folder in folders]
    return np.concatenate([np.empty(0, np.int64), *found])


def _in_folder(folder: Path, store: Store, head: Head) -> np.ndarray:
    roots = store.roots(head)
    tries = [[folder_key(roots.canonical(folder))]]
    if not folder.is_absolute():
        # Within an added folder; or else from that folder's own name; or else from here.
        tail = b"" if folder == Path() else folder_key(folder)
        name, _, rest = tail.partition(b"/")
        by_name = [root.path + rest for root in roots if root.path.endswith(b"/" + name + b"/")]
        tries = [[root.path + tail for root in roots], by_name, *tries]
    for keys in tries:
        if len(found := photos.numbers_beneath(store.database, roots, keys)):
            break
    return found
