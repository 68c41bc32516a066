"""What a search of folders finds."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mmsearch.catalog.records import FileRow

DELETED, HIDDEN, LOCKED = "deleted", "hidden", "locked"


class Listed(NamedTuple):
    """What another program's records say of a photo."""

    hidden: str | None = None  # DELETED, HIDDEN or LOCKED
    utc: str | float | None = None  # when it was taken: as text, or in seconds since 1970
    zone: int | None = None  # the seconds by which its local time is ahead of that
    place: tuple[float | None, float | None] | None = None


class PhotoFile(NamedTuple):
    """One photo. Its paths are relative to the folder searched, with / between their parts."""

    path: bytes
    size: int
    mtime_ns: int
    sidecar_stamp: str | None = None  # "size:mtime_ns" of each sidecar: it changes when they do
    raw_twin: bytes | None = None  # the same shot as a RAW file or a clip, not listed itself
    sidecars: tuple[bytes, ...] = ()  # XMP before JSON
    previews: tuple[bytes, ...] = ()  # Apple Photos' copies, largest first, not listed themselves
    listed: Listed | None = None

    def listed_as(self, listed: Listed | None) -> "PhotoFile":
        """A row in a table counts as a sidecar, so that a refresh notices when it changes."""
        if listed is None or (self.listed and self.listed.hidden):
            return self
        stamp = f"{self.sidecar_stamp or ''} {zlib.crc32(repr(listed).encode())}"
        return self._replace(sidecar_stamp=stamp, listed=listed)


@dataclass(frozen=True)
class Walk:
    """What lies at or beneath an unreadable path is unknown, not gone. b"" is the folder itself."""

    files: list[PhotoFile] = field(default_factory=list)  # by folder, then by name
    unreadable: list[tuple[bytes, str]] = field(default_factory=list)  # (path, reason)
    passed_over: Counter[str] = field(default_factory=Counter)  # by kind, or by why hidden
    links: list[bytes] = field(default_factory=list)  # those followed; a folder's ends in /
    excluded: list[bytes] = field(default_factory=list)  # by exclude=; a folder's ends in /
    # Every file of each photo that another program has put away, with DELETED, HIDDEN or LOCKED.
    hidden: dict[bytes, str] = field(default_factory=dict)


# A photo as an earlier search found it, which spares opening its files again.
Known = Callable[[bytes], "FileRow | None"]
