"""Rows of the catalogue, as plain values."""

from enum import IntEnum
from typing import Any, NamedTuple

from mmsearch.photos.formats import is_video


class Revision(NamedTuple):
    """A catalogue's latest state: the one row of its table `head`."""

    uuid: str
    number: int
    token: str
    encoder: str
    encoder_identity: str
    dimension: int
    checkpoint: bytes | None
    index_factory: str | None
    next_number: int
    photo_count: int  # of those present
    model: str | None  # that it was created with: "default", "encoder" or an id; None from format 1
    unsound_contents: bytes | None  # the numbers of those with bad vectors; None until looked for
    folder: bytes | None = None  # on PostgreSQL, the folder that it was created from

    @property
    def id_prefix(self) -> str:
        """Starts every generated id, so that none is a user's own or another collection's."""
        return f"{self.uuid[:8]}-"


class State(IntEnum):
    PRESENT = 0
    MISSING = 1  # its file is gone
    ASIDE = 2  # its file is there, but no longer decodes, or is now another photo's RAW twin
    HIDDEN = 3  # its file is excluded, or another program has trashed or hidden it


class StoredFile(NamedTuple):
    """A photo's file, as it last was."""

    root: int
    path: bytes  # within the root
    size: int
    mtime_ns: int
    sidecar: str | None  # its size and time
    raw_twin: bytes | None  # its name
    metadata_version: int = 1  # of the reader that made the photo's `file_metadata`


class FileRow(NamedTuple):
    """As much of a photo as a refresh compares with its file. It is much quicker to read."""

    number: int
    state: int
    path: bytes  # this and the rest are as in StoredFile
    size: int
    mtime_ns: int
    sidecar: str | None
    raw_twin: bytes | None
    metadata_version: int


class Photo(NamedTuple):
    number: int  # the index's id
    id: str  # the user's
    content: int
    state: int
    file: StoredFile | None
    file_metadata: dict[str, Any]
    user_metadata: dict[str, Any]
    added: str | None = None  # the Writer sets it; None for a photo from before format 3

    @property
    def metadata(self) -> dict[str, Any]:
        return self.file_metadata | self.user_metadata

    @property
    def fields(self) -> dict[str, Any]:
        """All that a user sees and filters by: `metadata`, and the time when it was added."""
        return ({"added": self.added} if self.added else {}) | self.metadata

    @property
    def is_video(self) -> bool:
        return self.file is not None and is_video(self.file.path)


class Skip(NamedTuple):
    """A file that did not decode, remembered so that a refresh need not read it again."""

    path: bytes  # absolute
    size: int
    mtime_ns: int
    decoders: str
    reason: str
