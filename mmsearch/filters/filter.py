"""`folder=`, `taken=`, `where=` and `ids=`: from what the user typed to the photos that pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmsearch.arguments import as_list, as_user_path, warn
from mmsearch.catalog import fields, photos
from mmsearch.catalog.folders import in_folders
from mmsearch.catalog.keys import KeyRange
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.dates import as_range, no_date, range_between, ranges_of
from mmsearch.filters.periods import Period
from mmsearch.filters.sets import absent_photos, among, in_all, without
from mmsearch.filters.where import Doubt, FieldTest, parse_where, passing
from mmsearch.index.part_ids import distinct
from mmsearch.results.ids import check_ids

TYPED_FOLDERS = 20


class Selection(NamedTuple):
    numbers: np.ndarray | None  # in order; None if there is no condition
    doubts: list[Doubt]
    undated: np.ndarray | None  # those that `taken=` alone left out

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.numbers, self.undated) if each is not None)


@dataclass(frozen=True)
class Filter:
    folders: list[Path] | None
    taken: list[KeyRange]
    where: list[list[FieldTest]] | None
    ids: list[str] | None

    def allowed(self, view: CatalogView) -> np.ndarray | None:
        """The numbers of the photos that pass, in order; None if there is no condition.

        Warns of whatever would otherwise leave photos out in silence.
        """
        numbers, doubts, undated = self.select(view)
        for doubt in doubts:
            if doubt.is_likely:
                warn(doubt.message)
        if undated is not None and (count := len(undated)):
            warn(
                f"taken= left out {count:,} undated photo{'s' * (count > 1)}. "
                "To find those with no date, pass where={'taken': None}."
            )
        return numbers

    def select(self, view: CatalogView) -> Selection:
        key = ("filter", repr((self.folders, self.taken, self.where)), date.today())
        numbers, doubts, undated = view.remembered(key, lambda: self._select(view))
        if self.ids is not None:  # these differ from call to call, so they are not remembered
            held = photos.numbers_of(view.database, self.ids)
            named = np.array(sorted(held.values()), np.int64)
            numbers = named if numbers is None else named[among(named, numbers)]
            undated = None if undated is None else named[among(named, undated)]
        return Selection(numbers, doubts, undated)

    def _select(self, view: CatalogView) -> Selection:
        doubts: list[Doubt] = []
        sets, undated = [], None
        if self.folders is not None:
            sets.append(distinct(in_folders(view.database, view.roots, self.folders)))
            doubts += _empty_folders(view, self.folders, sets[0])
        if self.where is not None:
            sets.append(passing(view, self.where, doubts))
        if self.taken:
            undated = in_all([_undated(view), *sets])
            sets.append(distinct(fields.within(view.database, "taken", self.taken)))
        return Selection(in_all(sets) if sets else None, doubts, undated)


def parse_filter(folder: Any, taken: Any, where: Any, ids: Any = None) -> Filter:
    tests = None if where is None else parse_where(where)
    return Filter(
        None if folder is None else [as_user_path(each, "folder=") for each in as_list(folder)],
        [] if taken is None else _parse_taken(taken),
        None if tests == [[]] else tests,
        None if ids is None else check_ids(ids),
    )


def taken_in(view: CatalogView, periods: Sequence[Period]) -> np.ndarray:
    """The photos of any of these periods, in order, with no word about undated ones."""
    return view.remembered(
        ("taken", *periods),
        lambda: distinct(fields.within(view.database, "taken", list(map(as_range, periods)))),
    )


def _empty_folders(view: CatalogView, folders: list[Path], found: np.ndarray) -> list[Doubt]:
    """A folder without photos is probably mistyped. A long list was not typed."""
    if not view.revision.photo_count or (len(found) and not 1 < len(folders) <= TYPED_FOLDERS):
        return []
    return [
        Doubt(
            f"The collection has no photo in the folder {str(folder)!r}. Give an absolute path, or "
            "one within a folder that was added."
        )
        for folder in folders[:TYPED_FOLDERS]
        if not len(in_folders(view.database, view.roots, [folder]))
    ]


def _undated(view: CatalogView) -> np.ndarray:
    return view.remembered(
        "undated", lambda: without(distinct(fields.undated(view.database)), absent_photos(view))
    )


def _parse_taken(taken: Any) -> list[KeyRange]:
    """A date, or a pair of which both ends count. Empty if both ends are open."""
    if not isinstance(taken, tuple | list):
        if ranges := ranges_of(taken):
            return ranges
        raise no_date("taken=", taken)
    if len(taken) != 2:
        raise InputError(
            "taken= takes a date, or a pair of them with None for an open end, such as "
            f"('2024-06', '2024-08-31'), not {taken!r:.80}."
        )
    bounds = {sign: end for sign, end in zip((">=", "<="), taken, strict=True) if end is not None}
    start, end = range_between(bounds, "taken=")
    by_instant = start.clock and end.clock
    first, last = (
        key.sortable if by_instant else key.clock or key.sortable for key in (start, end)
    )
    if first >= last:
        raise InputError(f"taken= ends ({taken[1]}) before it starts ({taken[0]}). Swap the two.")
    return [(start, end)] if bounds else []
