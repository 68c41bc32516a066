"""`folder=`, `taken=`, `where=` and `ids=`: from what the user typed to the photos that pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmsearch.arguments import as_list, as_user_path, warn
from mmsearch.catalog import fields, photos
from mmsearch.catalog.database import joined
from mmsearch.catalog.dates import Moment, parse_moment
from mmsearch.catalog.folders import in_folders
from mmsearch.catalog.keys import TEXT, Key, period_key
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.sets import absent_photos, among, distinct, in_all, without
from mmsearch.filters.where import Condition, Doubt, parse_where, passing
from mmsearch.results.ids import check_ids

Period = list[tuple[str, Key]]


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
    period: Period
    where: list[list[Condition]] | None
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
        key = ("filter", repr((self.folders, self.period, self.where)))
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
        if self.where is not None:
            sets.append(passing(view, self.where, doubts))
        if self.period:
            undated = in_all([_undated(view), *sets])
            sets.append(distinct(fields.compared(view.database, "taken", self.period)))
        return Selection(in_all(sets) if sets else None, doubts, undated)


def parse_filter(folder: Any, taken: Any, where: Any, ids: Any = None) -> Filter:
    conditions = None if where is None else parse_where(where)
    return Filter(
        None if folder is None else [as_user_path(each, "folder=") for each in as_list(folder)],
        [] if taken is None else _period(taken),
        None if conditions == [[]] else conditions,
        None if ids is None else check_ids(ids),
    )


def taken_between(view: CatalogView, first: Any, last: Any) -> np.ndarray:
    """The photos of a period, in order, with no word about undated ones. Both ends count."""
    period = _period((first, last))
    return view.remembered(
        ("taken", *period), lambda: distinct(fields.compared(view.database, "taken", period))
    )


def taken_in(view: CatalogView, periods: Sequence[tuple[date, date]]) -> np.ndarray:
    """The photos of any of these periods, in order, with no word about undated ones."""
    return distinct(joined(taken_between(view, *period) for period in periods))


def _undated(view: CatalogView) -> np.ndarray:
    return view.remembered(
        "undated", lambda: without(distinct(fields.undated(view.database)), absent_photos(view))
    )


def _period(taken: Any) -> Period:
    """Both ends count, to the precision typed. One date is both ends."""
    ends = taken if isinstance(taken, tuple | list) else (taken, taken)
    moments = [end if end is None else parse_moment(end) for end in ends]
    if len(ends) != 2 or moments.count(None) != sum(end is None for end in ends):
        raise InputError(
            "taken= takes a date such as '2024-06-30' or 'June 2024', or a pair of them with None "
            f"for an open end, such as ('2024-06', '2024-08-31'), not {taken!r:.80}."
        )
    first, last = moments
    if first is None and last is None:
        return []
    start = period_key(_to_the_second(first)) if first else Key(TEXT)
    end = period_key(_to_the_second(last), b"\xff") if last else Key(TEXT + b"\xff")
    if first and last and _in_one_zone(start, end) > _in_one_zone(end, start):
        raise InputError(f"taken= ends ({ends[1]}) before it starts ({ends[0]}). Swap the two.")
    return [(">=", start), ("<", end)]


def _to_the_second(moment: Moment) -> Moment:
    return moment._replace(length=min(moment.length, len("2024-06-30T14:03:59")))


def _in_one_zone(key: Key, other: Key) -> bytes:
    return key.sortable if other.clock else key.clock or key.sortable
