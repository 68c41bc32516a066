"""`sort=`: the order of a field's values. Photos without the field come last."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from mmsearch.arguments import warn
from mmsearch.catalog import fields
from mmsearch.catalog.keys import Scalar, field_key
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import InputError
from mmsearch.filters.where import unknown_field


class Described(Protocol):
    @property
    def metadata(self) -> dict[str, Any]: ...
    @property
    def added(self) -> str | None: ...


Item = TypeVar("Item", bound=Described)


@dataclass(frozen=True)
class Sort:
    field: str
    descending: bool

    def order(self, items: Iterable[Item]) -> list[Item]:
        """Those with equal values stay in the order given. A list counts as its foremost item."""
        keyed = [(self._key(field_of(item, self.field)), item) for item in items]
        having = [pair for pair in keyed if pair[0]]
        having.sort(key=lambda pair: pair[0], reverse=self.descending)
        return [item for _, item in having] + [item for key, item in keyed if not key]

    def _key(self, value: Any) -> bytes:
        items = value if isinstance(value, list) else [value]
        keys = (field_key(self.field, each).sortable for each in items if isinstance(each, Scalar))
        return (max if self.descending else min)(filter(fields.is_sortable, keys), default=b"")


def field_of(item: Described, name: str) -> Any:
    return item.metadata.get(name, item.added if name == "added" else None)


def warn_if_unknown(view: CatalogView, field: str, verb: str) -> None:
    if view.revision.photo_count and not fields.has_values(view.database, field):
        warn(f"There is nothing to {verb} by. {unknown_field(view, field)[0]}")


def check_sort(sort: Any) -> Sort | None:
    if sort is None:
        return None
    if not isinstance(sort, str) or not sort.removeprefix("-"):
        raise InputError(
            f"sort= takes the name of a field, with a - before it for the largest or the newest "
            f"first, such as '-taken', not {sort!r:.80}."
        )
    return Sort(sort.removeprefix("-"), sort.startswith("-"))
