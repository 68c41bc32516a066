"""Find the photos beneath a folder, at about the cost of scandir and stat."""

import csv
import fnmatch
import os
import re
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from stat import S_ISREG
from unicodedata import normalize

from mmsearch.errors import InputError
from mmsearch.photos import formats
from mmsearch.photos.exports import apple, icloud
from mmsearch.photos.finding.files import (
    Excludes,
    Known,
    PhotoFile,
    Walk,
    WantsVideos,
    no_videos,
    nothing_known,
)
from mmsearch.photos.finding.pairing import Entry, Listing, pair, shot_of
from mmsearch.photos.source import reason_of

# Bins and programs' thumbnails. Names that start with a dot are left out too.
LITTER = re.compile(
    rb"@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLE[RD]|__MACOSX"
    rb"|System Volume Information|lost\+found|Network Trash Folder|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)
_COMMONEST = (b".jpg", b".JPG", b".jpeg", b".heic", b".HEIC", b".png", b".PNG")
_RECORDS = (b".json", b".csv")  # they say which photos are hidden, so they are never excluded
_UNKNOWN = (
    "{} cannot be read ({}), and it says which photos are hidden or deleted. "
    "Mend it, or add a copy of the photos without it."
)


class Exclusions:
    """Shell patterns, in any letter case. Each is tried on every tail of a file's or folder's path.

    So `Screenshots`, `*.gif` and `2019/scans` match at any depth, and `/scans` only at the top.
    An accent matches whether it is stored as part of its letter or after it, as macOS does.
    """

    def __init__(self, patterns: Iterable[str | os.PathLike[str]], folder: Path) -> None:
        expressions = []
        for given in patterns:
            if not isinstance(given, str | os.PathLike) or not os.fspath(given).strip("/"):
                raise InputError(f"exclude= takes patterns such as '*.gif', not {given!r}.")
            pattern = _composed(Path(os.path.expanduser(given))).removeprefix("**/")
            if os.fspath(given).startswith("./"):
                pattern = "/" + pattern
            # The folder's own name is plain text, whatever brackets it has.
            for base in {_composed(folder.absolute()), _composed(folder.resolve())}:
                if pattern.startswith(base + "/"):
                    pattern = pattern.removeprefix(base)
            depth = "" if pattern.startswith("/") else "(?s:.*/)"
            expressions += [depth + fnmatch.translate(pattern), f"{depth}{re.escape(pattern)}\\Z"]
        self._pattern = re.compile("|".join(expressions), re.IGNORECASE) if expressions else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __contains__(self, path: bytes) -> bool:
        if self._pattern is None:
            return False
        return bool(self._pattern.match("/" + normalize("NFC", os.fsdecode(path))))


def _composed(path: Path) -> str:
    return normalize("NFC", path.as_posix())


def walk(
    folder: Path,
    *,
    excludes: Excludes | None = None,
    skip: Iterable[Path] = (),
    known: Known = nothing_known,
    wants_videos: WantsVideos = no_videos,
) -> Walk:
    """Every photo beneath `folder`, but for those in the folders `skip`.

    A video is a photo if its folder wants them, or if it is `known`.
    Unless they are `known`, files with an unfamiliar extension are opened to see what they are,
    and so are a JPEG and a RAW file of one name. Links are followed; no folder is entered twice.
    """
    root = _root(folder)
    result, videos, has_library = Walk(), [], False
    # A link to a parent would bring in everything beside the folder.
    entered = set(_identities([*skip, *folder.resolve().parents])) - set(_identities([folder]))
    pending = deque([b""])
    while pending:
        path = pending.popleft()
        if path and apple.is_working_folder(root + path):
            continue
        try:
            if (identity := _identity(root + path)) in entered:
                continue
            entered.add(identity)
            entries = _entries(root + path)
        except OSError as error:
            result.unreadable.append((path, reason_of(error)))
            continue
        listing = Listing(root, path + b"/" if path else b"")
        folders, unread = _sort_out(entries, listing, excludes, known, result)
        others = _take_videos(unread, listing, known, wants_videos, result)
        result.files.extend(_photos(listing, known, result))
        result.passed_over.update(formats.UNREAD[formats.suffix_of(name)] for name in others)
        linked = (entry.name for entry in filter(os.DirEntry.is_symlink, entries))
        result.links.extend(listing.prefix + name for name in linked if name in listing.photos)
        if apple.BUNDLE in root + path:
            has_library = True
            videos += [listing.prefix + name for name in others]
        links = [listing.prefix + entry.name for entry in folders if entry.is_symlink()]
        plain = [listing.prefix + entry.name for entry in folders if not entry.is_symlink()]
        result.links.extend(link + b"/" for link in links)
        pending.extendleft(reversed(plain))
        pending.extend(links)  # last, so that a folder goes by its own name and not by a link's
    if has_library:
        result.files[:] = apple.without_previews(root, result.files, videos + result.excluded)
        _ask_apple(root, result)
    return _without_hidden(result)


def find_files(
    folder: Path,
    names: Iterable[bytes],
    *,
    excludes: Excludes | None = None,
    known: Known = nothing_known,
    wants_videos: WantsVideos = no_videos,
) -> Walk:
    """Files in `folder` that were named outright, paired as a walk would pair them.

    A named file counts whatever its extension. Naming a RAW file names its JPEG twin.
    """
    root = _root(folder)
    result, listing, statuses = Walk(), Listing(root, b""), {}
    for name in sorted(set(names)):
        if excludes and excludes(name):
            result.excluded.append(name)
            continue
        try:
            status = os.stat(root + name)
        except OSError as error:
            result.unreadable.append((name, reason_of(error)))
            continue
        kind = formats.UNREAD.get(formats.suffix_of(name))
        if kind and not _is_wanted_video(b"", name, known, wants_videos):
            result.passed_over[kind] += 1
        elif S_ISREG(status.st_mode):
            statuses[name] = status
        else:
            result.unreadable.append((name, "it is not a regular file. Name a photo's file."))
    named, stems = set(statuses), set(map(shot_of, statuses))
    with suppress(OSError):  # a folder may let its files be read, and not be listed
        for entry in _entries(root):
            suffix = formats.suffix_of(entry.name)
            if excludes and excludes(entry.name) and not entry.name.endswith(_RECORDS):
                continue
            listing.add_if_sidecar(entry, suffix)
            is_pairable = suffix in formats.RAW or suffix in formats.DEVELOPED
            is_pairable |= _is_wanted_video(b"", entry.name, known, wants_videos)
            if is_pairable and shot_of(entry.name) in stems and entry.is_file():
                statuses[entry.name] = entry.stat()
    for name in sorted(statuses):
        listing.add_photo(name, statuses[name])
    files = _photos(listing, known, result)
    folded = {shot_of(name) for name in named - {file.path for file in files}}
    result.files.extend(
        file
        for file in files
        if file.path in named or (file.raw_twin and shot_of(file.path) in folded)
    )
    result.links.extend(file.path for file in result.files if os.path.islink(root + file.path))
    _ask_apple(root, result)
    return _without_hidden(result)


def _root(folder: Path) -> bytes:
    return os.fsencode(folder.absolute().as_posix()).rstrip(b"/") + b"/"


def _photos(listing: Listing, known: Known, result: Walk) -> list[PhotoFile]:
    files = pair(listing, known, result.unreadable)
    try:
        return icloud.with_details(listing.root + listing.prefix, listing.tables, files)
    except (OSError, csv.Error) as error:
        result.unreadable.append((listing.prefix[:-1], _UNKNOWN.format("Photo Details.csv", error)))
        return []


def _ask_apple(root: bytes, result: Walk) -> None:
    by_library = defaultdict(list)
    for file in result.files:
        by_library[apple.library_of(root + file.path)].append(file)
    result.files.clear()
    for library, files in by_library.items():
        try:
            result.files.extend(apple.with_database(library, root, files) if library else files)
        except (OSError, sqlite3.Error) as error:
            path = (library or b"")[len(root) : -1]
            result.unreadable.append((path, _UNKNOWN.format("Apple Photos' database", error)))


def _without_hidden(result: Walk) -> Walk:
    for file in result.files:
        if file.listed and (why := file.listed.hidden):
            paths = filter(None, (file.path, file.raw_twin, *file.previews))
            result.hidden.update(dict.fromkeys(paths, why))
            result.passed_over[why] += 1
    if result.hidden:
        result.files[:] = [file for file in result.files if file.path not in result.hidden]
    return result


def _entries(folder: bytes) -> list[Entry]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=attrgetter("name"))


def _sort_out(
    entries: list[Entry], listing: Listing, excludes: Excludes | None, known: Known, result: Walk
) -> tuple[list[Entry], list[Entry]]:
    """Fill `listing`. Returns the subfolders, the videos, and pictures that cannot be read."""
    folders, others = [], []
    prefix, photos, jsons = listing.prefix, listing.photos, listing.jsons
    for entry in entries:
        name = entry.name
        if name[0] == 0x2E:  # a dot
            continue
        if excludes and excludes(prefix + name) and not name.endswith(_RECORDS):
            result.excluded.append(prefix + name + b"/" * os.path.isdir(entry))
            continue
        try:
            # Nearly every entry is one of these two, and a refresh is little but this loop.
            if name.endswith(_COMMONEST) and entry.is_file():
                photos[name] = entry.stat()
            elif name.endswith(b".json") and entry.is_file():
                jsons[name] = entry
            elif entry.is_dir():
                if not LITTER.fullmatch(name):
                    folders.append(entry)
            elif (suffix := formats.suffix_of(name)) in formats.UNREAD:
                if suffix not in formats.MAYBE_VIDEOS or formats.starts_as_mpeg(_head(entry)):
                    others.append(entry)
            elif suffix in formats.NOT_PHOTOS:
                listing.add_if_sidecar(entry, suffix)
            elif S_ISREG((status := entry.stat()).st_mode) and (  # a named pipe would never open
                suffix in formats.PHOTOS
                or known(prefix + name)
                or formats.starts_as_photo(_head(entry))
            ):
                listing.add_photo(name, status)
        except OSError as error:
            result.unreadable.append((prefix + name, reason_of(error)))
    return folders, others


def _take_videos(
    unread: list[Entry], listing: Listing, known: Known, wants_videos: WantsVideos, result: Walk
) -> list[bytes]:
    """Add those that are wanted to `listing`. Returns the names of the rest."""
    rest = []
    for entry in unread:
        try:
            if not _is_wanted_video(listing.prefix, entry.name, known, wants_videos):
                rest.append(entry.name)
            elif S_ISREG((status := entry.stat()).st_mode):
                listing.add_photo(entry.name, status)
        except OSError as error:
            result.unreadable.append((listing.prefix + entry.name, reason_of(error)))
    return rest


def _is_wanted_video(folder: bytes, name: bytes, known: Known, wants_videos: WantsVideos) -> bool:
    return formats.is_video(name) and (wants_videos(folder) or known(folder + name) is not None)


def _head(entry: Entry) -> bytes:
    if not entry.is_file():
        return b""
    with open(entry.path, "rb", buffering=0) as file:
        return file.read(formats.SIGNATURE_BYTES)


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
