"""Find the photos beneath a folder, at about the cost of scandir and stat."""

import csv
import fnmatch
import os
import re
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from stat import S_ISREG
from typing import Any
from unicodedata import normalize

from mmsearch.errors import InputError
from mmsearch.photos import formats
from mmsearch.photos.exports import apple
from mmsearch.photos.finding.files import Known, PhotoFile, Walk
from mmsearch.photos.finding.pairing import Entry, Listing, is_same_shot, pair, shot_of
from mmsearch.photos.source import reason_of

# Bins and programs' thumbnails. Names that start with a dot are left out too.
LITTER = re.compile(
    rb"@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLE[RD]|__MACOSX"
    rb"|System Volume Information|lost\+found|Network Trash Folder|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)
_COMMONEST = (b".jpg", b".JPG", b".jpeg", b".heic", b".HEIC", b".png", b".PNG")
_PAIRABLE = formats.RAW | formats.DEVELOPED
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
        bases = set(map(_spelled, (folder.absolute(), folder.resolve())))
        expressions = []
        for given in patterns:
            if not isinstance(given, str | os.PathLike) or not os.fspath(given).strip("/"):
                raise InputError(f"exclude= takes patterns such as '*.gif', not {given!r}.")
            pattern = _spelled(os.path.expanduser(given)).removeprefix("**/")
            if os.fspath(given).startswith("./"):
                pattern = "/" + pattern
            # The folder's own name is plain text, whatever brackets it has.
            for base in bases:
                if pattern.startswith(base + "/"):
                    pattern = pattern.removeprefix(base)
            depth = "" if pattern.startswith("/") else "(?s:.*/)"
            expressions += [depth + fnmatch.translate(pattern), f"{depth}{re.escape(pattern)}\\Z"]
        self._pattern = re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)

    def __contains__(self, path: bytes) -> bool:
        return bool(self._pattern.match("/" + normalize("NFC", os.fsdecode(path))))


def walk(folder: Path, *, skip: Iterable[Path] = (), **hints: Any) -> Walk:
    """Every photo beneath `folder`, but for those in the folders `skip`. `hints` are _Search's.

    Links are followed, and no folder is entered twice.
    """
    search = _Search(folder, **hints)
    root, result = search.root, search.result
    # A link to a parent would bring in everything beside the folder.
    entered = set(map(_identity, filter(os.path.exists, [*skip, *folder.resolve().parents])))
    pending = deque([b""])
    while pending:
        path = pending.popleft()
        if path and apple.is_working_folder(root + path):
            continue
        try:
            if (identity := _identity(root + path)) in entered and path:
                continue
            entered.add(identity)
            entries = _entries(root + path)
        except OSError as error:
            result.unreadable.append((path, reason_of(error)))
            continue
        prefix = path and path + b"/"
        folders = search.read(prefix, entries)
        links = [prefix + entry.name for entry in folders if entry.is_symlink()]
        result.links.extend(link + b"/" for link in links)
        pending.extendleft(prefix + each.name for each in folders[::-1] if not each.is_symlink())
        pending.extend(links)  # last, so that a folder goes by its own name and not by a link's
    return search.finish()


def find_files(folder: Path, names: Iterable[bytes], **hints: Any) -> Walk:
    """Files in `folder` that were named outright, paired as a walk would pair them.

    A named file counts whatever its extension. Naming a RAW file names its JPEG twin.
    """
    search = _Search(folder, **hints)
    result, listing = search.result, Listing(search.root, b"")
    for name in sorted(set(names)):
        try:
            if search.is_excluded(name):
                result.excluded.append(name)
            elif S_ISREG((status := os.stat(search.root + name)).st_mode):
                search.offer(listing, name, status)
            else:
                result.unreadable.append((name, "it is not a regular file. Name a photo's file."))
        except OSError as error:
            result.unreadable.append((name, reason_of(error)))
    named, stems = set(listing.photos), set(map(shot_of, listing.photos))
    with suppress(OSError):  # a folder may let its files be read, and not be listed
        for entry in _entries(search.root):
            name, suffix = entry.name, formats.suffix_of(entry.name)
            is_twin = suffix in _PAIRABLE or search.wants_video(b"", name)
            if search.is_excluded(name):
                if shot_of(name) in stems:  # it may take its twin with it
                    result.excluded.append(name)
            elif entry.is_file():
                listing.add_if_sidecar(entry, suffix)
                if is_twin and shot_of(name) in stems and name not in named:
                    listing.add_photo(name, entry.stat())
    files = sorted(search.paired(listing))
    folded = {shot_of(name) for name in named - {file.path for file in files}}
    for file in files:
        if file.path in named or (file.raw_twin and shot_of(file.path) in folded):
            result.files.append(file)
            if os.path.islink(search.root + file.path):
                result.links.append(file.path)
    return search.finish()


class _Search:
    """Its paths are relative to `folder`, and a prefix is a folder's path as its files' start.

    Unless they are `known`, files with an unfamiliar extension are opened to see what they are,
    and so are twins and Takeout's sidecars. A video that is known is a photo, wanted or not.
    """

    def __init__(
        self,
        folder: Path,
        excludes: Callable[[bytes], bool] | None = None,
        known: Known = lambda path: None,
        wants_videos: Callable[[bytes], bool] = lambda prefix: False,
    ) -> None:
        self.root = os.fsencode(folder.absolute().as_posix()).rstrip(b"/") + b"/"
        self._excludes, self._known, self._wants_videos = excludes, known, wants_videos
        self.result, self._unread = Walk(), list[bytes]()
        self._has_library = apple.BUNDLE in self.root

    def is_excluded(self, path: bytes) -> bool:
        return bool(self._excludes and self._excludes(path) and not path.endswith(_RECORDS))

    def wants_video(self, prefix: bytes, name: bytes) -> bool:
        return formats.is_video(name) and bool(
            self._wants_videos(prefix) or self._known(prefix + name)
        )

    def offer(self, listing: Listing, name: bytes, status: os.stat_result) -> None:
        kind = formats.UNREAD.get(formats.suffix_of(name))
        if kind and not self.wants_video(listing.prefix, name):
            self.result.passed_over[kind] += 1
            self._unread.append(listing.prefix + name)
        else:
            listing.add_photo(name, status)

    def read(self, prefix: bytes, entries: list[Entry]) -> list[Entry]:
        """Take one folder's photos. Returns its subfolders."""
        listing, folders, result = Listing(self.root, prefix), [], self.result
        photos, jsons, has_exclusions = listing.photos, listing.jsons, bool(self._excludes)
        self._has_library |= apple.BUNDLE in prefix
        for entry in entries:
            name = entry.name
            if name[0] == 0x2E:  # a dot
                continue
            try:
                if has_exclusions and self.is_excluded(prefix + name):
                    result.excluded.append(prefix + name + b"/" * os.path.isdir(entry))
                # Nearly every entry is one of these two, and a refresh is little but this loop.
                elif name.endswith(_COMMONEST) and entry.is_file():
                    photos[name] = entry.stat()
                elif name.endswith(b".json") and entry.is_file():
                    jsons[name] = entry
                elif entry.is_dir():
                    if not LITTER.fullmatch(name):
                        folders.append(entry)
                elif (suffix := formats.suffix_of(name)) in formats.NOT_PHOTOS:
                    listing.add_if_sidecar(entry, suffix)
                elif S_ISREG((status := entry.stat()).st_mode) and (  # a pipe would never open
                    self._known(prefix + name) or formats.is_picture(entry.path)
                ):
                    self.offer(listing, name, status)
            except OSError as error:
                result.unreadable.append((prefix + name, reason_of(error)))
        result.files.extend(self.paired(listing))
        linked = (entry.name for entry in filter(os.DirEntry.is_symlink, entries))
        result.links.extend(prefix + name for name in linked if name in photos)
        return folders

    def paired(self, listing: Listing) -> list[PhotoFile]:
        unreadable = self.result.unreadable
        files = pair(listing, self._known, unreadable)
        try:
            return apple.with_details(self.root + listing.prefix, listing.tables, files)
        except (OSError, csv.Error) as error:
            unreadable.append((listing.prefix[:-1], _UNKNOWN.format("Photo Details.csv", error)))
            return []

    def finish(self) -> Walk:
        """With one file for each photo of Apple's, and without the photos that are hidden."""
        result = self.result
        if result.excluded:
            self._exclude_twins()
        if self._has_library:
            files = apple.without_previews(self.root, result.files, self._unread + result.excluded)
            result.files[:] = self._as_apple_lists(files)
        for file in result.files:
            if file.listed and (why := file.listed.hidden):
                paths = filter(None, (file.path, file.raw_twin, *file.previews))
                result.hidden.update(dict.fromkeys(paths, why))
                result.passed_over[why] += 1
        if result.hidden:
            result.files[:] = [file for file in result.files if file.path not in result.hidden]
        return result

    def _exclude_twins(self) -> None:
        """Of the photos that are excluded by name. Whoever excludes *.jpg wants the RAW files."""
        result, stills = self.result, {}
        for path in result.excluded:
            if (suffix := formats.suffix_of(path)) in formats.DEVELOPED:
                any_other = b"".join(path.rpartition(b"/")[:2]) + b"\0." + suffix
                if not self.is_excluded(any_other):
                    stills[shot_of(path)] = path
        twins = {
            file.path
            for file in (result.files if stills else ())
            if formats.suffix_of(file.path) in formats.TWINS
            and (still := stills.get(shot_of(file.path)))
            and is_same_shot(self.root + still, self.root + file.path)
        }
        result.excluded.extend(twins)
        result.files[:] = [file for file in result.files if file.path not in twins]

    def _as_apple_lists(self, files: list[PhotoFile]) -> Iterator[PhotoFile]:
        by_library = defaultdict(list)
        for file in files:
            above, bundle, _ = (self.root + file.path).rpartition(apple.BUNDLE + b"/")
            by_library[above + bundle].append(file)
        for library, group in by_library.items():
            try:
                yield from apple.with_database(library, self.root, group) if library else group
            except (OSError, sqlite3.Error) as error:
                reason = _UNKNOWN.format("Apple Photos' database", error)
                self.result.unreadable.append((library[len(self.root) : -1], reason))


def _entries(folder: bytes) -> list[Entry]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=attrgetter("name"))


def _identity(folder: bytes | Path) -> Hashable:
    status = os.stat(folder)
    # Some network file systems number no inodes.
    return status.st_dev, status.st_ino or os.path.realpath(os.fsencode(folder))


def _spelled(path: str | Path) -> str:
    return normalize("NFC", Path(path).as_posix())
