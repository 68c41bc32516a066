"""What a search of folders finds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class PhotoFile(NamedTuple):
    """One photo. Its paths are relative to the folder searched, with / between their parts."""

    path: bytes
    size: int
    mtime_ns: int
    sidecar_stamp: str | None = None  # "size:mtime_ns" of each sidecar: it changes when they do
    raw_twin: bytes | None = None  # the same shot as a RAW file or a clip, not listed itself
    sidecars: tuple[bytes, ...] = ()  # XMP before JSON
    previews: tuple[bytes, ...] = ()  # Apple Photos' copies, largest first, not listed themselves


@dataclass(frozen=True)
class Walk:
    """What lies at or beneath an unreadable path is unknown, not gone. b"" is the folder itself."""

    files: list[PhotoFile] = field(default_factory=list)  # by folder, then by name
    unreadable: list[tuple[bytes, str]] = field(default_factory=list)  # (path, reason)
    passed_over: Counter[str] = field(default_factory=Counter)  # by formats.UNREAD's kinds
    links: list[bytes] = field(default_factory=list)  # those followed; a folder's ends in /


class Recorded(Protocol):
    """A photo as an earlier search found it, which spares opening its file again."""

    @property
    def size(self) -> int: ...

    @property
    def mtime_ns(self) -> int: ...

    @property
    def raw_twin(self) -> bytes | None:
        """Its name, without a folder."""


Known = Callable[[bytes], Recorded | None]


def nothing_known(path: bytes) -> None:
    return None


WantsVideos = Callable[[bytes], bool]  # takes a folder, as its files' paths start


def no_videos(folder: bytes) -> bool:
    return False
