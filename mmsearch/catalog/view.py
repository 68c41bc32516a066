"""What one call sees of the catalogue."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from mmsearch.catalog.database import Database
from mmsearch.catalog.records import Photo, Revision
from mmsearch.catalog.roots import Roots, read_roots

Value = TypeVar("Value")
REMEMBERED_VALUES, REMEMBERED_BYTES = 4096, 64_000_000


class CatalogView:
    """One revision, its roots, and what was worked out from it. Calls and threads share it."""

    def __init__(self, database: Database, revision: Revision) -> None:
        self.database, self.revision = database, revision
        self.roots = read_roots(database)  # before any photo, whose root may be removed with it
        self._remembered: dict[Hashable, Any] = {}
        self._bytes = 0

    def roots_of(self, photos: Iterable[Photo]) -> Roots:
        """`roots`, read again if one of these photos was written after them."""
        if all(photo.file is None or photo.file.root in self.roots for photo in photos):
            return self.roots
        return read_roots(self.database)

    def remembered(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, kept until the next revision. Never change what it returns."""
        if len(self._remembered) > REMEMBERED_VALUES or self._bytes > REMEMBERED_BYTES:
            self._remembered, self._bytes = {}, 0
        values = self._remembered
        if key not in values:
            values[key] = value = compute()
            self._bytes += getattr(value, "nbytes", 0)
        return values[key]
