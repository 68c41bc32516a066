"""Find the photos beneath a folder, at about the cost of scandir and stat."""

import fnmatch
import os
import re
from collections import deque
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from mmsearch.errors import InputError, PhotoError
from mmsearch.photos import formats
from mmsearch.photos.source import reason_of

# Bins and programs' thumbnails. Names that start with a dot are passed over too.
PASSED_OVER = re.compile(
    rb"@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLE[RD]|__MACOSX"
    rb"|System Volume Information|lost\+found|Network Trash Folder|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)
_COMMONEST = (b".jpg", b".JPG", b".jpeg", b".heic", b".HEIC", b".png", b".PNG")


class Sidecar(NamedTuple):
    path: bytes
    size: int
    mtime_ns: int


class Found(NamedTuple):
    """One photo. Its paths are relative to the folder walked, with / between their parts."""

    path: bytes
    size: int
    mtime_ns: int
    sidecar: Sidecar | None = None
    raw_twin: bytes | None = None  # the same shot as a RAW file, which is not listed itself


@dataclass(frozen=True)
class Walk:
    """What lies at or beneath an unreadable path is unknown, not gone. b"" is the folder itself."""

    files: list[Found] = field(default_factory=list)  # by folder, then by name
    unreadable: list[tuple[bytes, str]] = field(default_factory=list)  # (path, reason)


class Exclusions:
    """Shell patterns, in any letter case. Each is tried on every tail of a file's or folder's path.

    So `Screenshots`, `*.gif` and `2019/scans` match at any depth, and `/scans` only at the top.
    """

    def __init__(self, patterns: Iterable[str | os.PathLike[str]], folder: Path) -> None:
        expressions = []
        for given in patterns:
            if not isinstance(given, str | os.PathLike) or not os.fspath(given).strip("/"):
                raise InputError(f"exclude= takes patterns such as '*.gif', not {given!r}.")
            pattern = Path(os.path.expanduser(given)).as_posix().removeprefix("**/")
            if os.fspath(given).startswith("./"):
                pattern = "/" + pattern
            # The folder's own name is plain text, whatever brackets it has.
            for base in {folder.absolute().as_posix(), folder.resolve().as_posix()}:
                if pattern.startswith(base + "/"):
                    pattern = pattern.removeprefix(base)
            depth = "" if pattern.startswith("/") else "(?s:.*/)"
            expressions += [depth + fnmatch.translate(pattern), f"{depth}{re.escape(pattern)}\\Z"]
        self._pattern = re.compile("|".join(expressions), re.IGNORECASE) if expressions else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __contains__(self, path: bytes) -> bool:
        return bool(self._pattern and self._pattern.match("/" + os.fsdecode(path)))


def walk(
    folder: Path,
    *,
    exclude: Iterable[str | os.PathLike[str]] = (),
    skip: Iterable[Path] = (),
    known: Container[bytes] = (),
) -> Walk:
    """Every photo beneath `folder`, but for those in the folders `skip`.

    A file with an unfamiliar extension is told by its first bytes, unless it is a `known` photo.
    No other file is opened. Links are followed, and no folder is entered twice.
    """
    root = os.fsencode(folder)
    excluded = Exclusions(exclude, folder)
    result = Walk()
    # A link to a parent would bring in everything beside the folder.
    entered = set(_identities([*skip, *folder.resolve().parents])) - set(_identities([folder]))
    pending = deque([b""])
    while pending:
        path = pending.popleft()
        location = os.path.join(root, path)
        try:
            if (identity := _identity(location)) in entered:
                continue
            entered.add(identity)
            with os.scandir(location) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError as error:
            result.unreadable.append((path, reason_of(error)))
            continue
        folders, links = _visit(entries, path + b"/" if path else b"", excluded, known, result)
        pending.extendleft(reversed(folders))
        pending.extend(links)  # last, so that a folder goes by its own name and not by a link's
    return result


def find_file(path: Path) -> Found:
    """A file that was named outright, whatever its extension. Paths are relative to its folder."""
    name = os.fsencode(path.name)
    try:
        status = path.stat()
    except OSError as error:
        raise PhotoError(reason_of(error), name=str(path)) from error
    if not S_ISREG(status.st_mode):
        raise PhotoError("it is not a regular file. Name a photo's file.", name=str(path))
    for stem in (path.name, path.stem):
        for sidecar in (f"{stem}.xmp", f"{stem}.XMP"):
            with suppress(OSError):
                if S_ISREG((beside := path.with_name(sidecar).stat()).st_mode):
                    found = Sidecar(os.fsencode(sidecar), beside.st_size, beside.st_mtime_ns)
                    return Found(name, status.st_size, status.st_mtime_ns, found)
    return Found(name, status.st_size, status.st_mtime_ns)


def _visit(
    entries: list[os.DirEntry[bytes]],
    prefix: bytes,
    excluded: Exclusions,
    known: Container[bytes],
    result: Walk,
) -> tuple[list[bytes], list[bytes]]:
    """Add one folder's photos to `result`. Returns its subfolders, and its links to folders."""
    folders: list[bytes] = []
    links: list[bytes] = []
    photos: list[Found] = []
    sidecars: dict[bytes, Sidecar] = {}
    has_raw, has_exclusions = False, bool(excluded)
    for entry in entries:
        name = entry.name
        path = prefix + name
        if name[:1] == b"." or (has_exclusions and path in excluded):
            continue
        try:
            # Nearly every entry is a plain photo, and a refresh is little but this loop.
            if name.endswith(_COMMONEST) and entry.is_file():
                status = entry.stat()
                photos.append(Found._make((path, status.st_size, status.st_mtime_ns, None, None)))
                continue
            suffix = formats.suffix_of(name)
            if entry.is_dir():
                if not PASSED_OVER.fullmatch(name):
                    (links if entry.is_symlink() else folders).append(path)
                continue
            if suffix in formats.NOT_PHOTOS and suffix != b"xmp":
                continue
            status = entry.stat()
            if not S_ISREG(status.st_mode):  # opening a named pipe would wait for ever
                continue
            if suffix == b"xmp":
                sidecars[path[:-4].lower()] = Sidecar(path, status.st_size, status.st_mtime_ns)
            elif suffix in formats.PHOTOS or path in known or _starts_as_photo(entry.path):
                photos.append(Found(path, status.st_size, status.st_mtime_ns))
                has_raw = has_raw or suffix in formats.RAW
        except OSError as error:
            result.unreadable.append((path, reason_of(error)))
    if has_raw:
        photos = _with_twins(photos)
    if sidecars:
        photos = [_with_sidecar(photo, sidecars) for photo in photos]
    result.files.extend(photos)
    return folders, links


def _with_twins(photos: list[Found]) -> list[Found]:
    """Fold each RAW file into the JPEG or HEIC of the same name."""
    raw = {_stem(p.path): p.path for p in photos if formats.suffix_of(p.path) in formats.RAW}
    paired = [
        photo._replace(raw_twin=raw.get(_stem(photo.path)))
        if photo.size and formats.suffix_of(photo.path) in formats.DEVELOPED
        else photo
        for photo in photos
    ]
    twinned = {_stem(photo.path) for photo in paired if photo.raw_twin}
    return [
        photo
        for photo in paired
        if not (formats.suffix_of(photo.path) in formats.RAW and _stem(photo.path) in twinned)
    ]


def _with_sidecar(photo: Found, sidecars: dict[bytes, Sidecar]) -> Found:
    """darktable and digiKam write a.jpg.xmp, Lightroom a.xmp."""
    for name in (photo.path.lower(), (photo.raw_twin or b"").lower(), _stem(photo.path)):
        if name in sidecars:
            return photo._replace(sidecar=sidecars[name])
    return photo


def _stem(path: bytes) -> bytes:
    return os.path.splitext(path)[0].lower()


def _starts_as_photo(path: bytes) -> bool:
    with open(path, "rb", buffering=0) as file:
        return formats.starts_as_photo(file.read(formats.SIGNATURE_BYTES))


def _identity(folder: bytes | Path) -> tuple[int, int] | bytes:
    status = os.stat(folder)
    # Some network file systems number no inodes.
    return (
        (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(os.fsencode(folder))
    )


def _identities(folders: Iterable[Path]) -> Iterable[tuple[int, int] | bytes]:
    for folder in folders:
        with suppress(OSError):
            yield _identity(folder)
