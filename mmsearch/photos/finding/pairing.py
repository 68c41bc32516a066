"""Which files of one folder are one photo: a JPEG, its twin, and their sidecars.

A twin is the same shot as a RAW file, or the clip of a Live Photo.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from stat import S_ISREG
from typing import NamedTuple

from PIL.ExifTags import Base

from mmsearch.photos import formats
from mmsearch.photos.exports import apple
from mmsearch.photos.exports.takeout import TakeoutNames, hidden_by_folder, hidden_by_sidecar
from mmsearch.photos.finding.files import LOCKED, Known, Listed, PhotoFile
from mmsearch.photos.metadata.blocks import file_blocks
from mmsearch.photos.metadata.containers import text
from mmsearch.photos.metadata.dates import best_time, is_same_moment, parse_time
from mmsearch.photos.metadata.merge import read_video
from mmsearch.photos.source import open_source, reason_of

Entry = os.DirEntry[bytes]
LONGEST_LIVE_PHOTO = 6  # seconds


class Shot(NamedTuple):
    model: str = ""
    time: datetime | None = None
    maker_note: bytes = b""  # Apple's has an id, which a Live Photo's clip has too


@dataclass(frozen=True)
class Listing:
    """The files of one folder that may belong together."""

    root: bytes  # absolute, and ending in /
    prefix: bytes  # from the root to the folder: empty, or ending in /
    photos: dict[bytes, os.stat_result] = field(default_factory=dict)  # by name
    raws: list[bytes] = field(default_factory=list)  # the names of RAW files and videos
    xmps: dict[bytes, Entry] = field(default_factory=dict)  # by name in lower case, without .xmp
    jsons: dict[bytes, Entry] = field(default_factory=dict)  # by name
    tables: list[bytes] = field(default_factory=list)  # iCloud's

    def add_photo(self, name: bytes, status: os.stat_result) -> None:
        self.photos[name] = status
        if formats.suffix_of(name) in formats.TWINS:
            self.raws.append(name)

    def add_if_sidecar(self, entry: Entry, suffix: bytes) -> None:
        if suffix == b"xmp":
            self.xmps[entry.name[:-4].lower()] = entry
        elif suffix == b"json":
            self.jsons[entry.name] = entry
        elif apple.ICLOUD_TABLE.fullmatch(entry.name) and entry.is_file():
            self.tables.append(entry.name)


def pair(listing: Listing, known: Known, unreadable: list[tuple[bytes, str]]) -> list[PhotoFile]:
    """One record for each photo. A sidecar that cannot be reached is added to `unreadable`."""
    prefix, xmps, jsons = listing.prefix, listing.xmps, listing.jsons
    make = tuple.__new__  # a refresh is little but these loops, and this halves a record's cost
    hidden_here = hidden_by_folder(listing.root + prefix)
    if not (listing.raws or xmps or jsons or hidden_here):
        return [
            make(PhotoFile, (prefix + name, st.st_size, st.st_mtime_ns, None, None, (), (), None))
            for name, st in listing.photos.items()
        ]
    twins, strangers = _twins(listing, known)
    folded = {raw for raws in twins.values() for raw in raws}
    takeout_sidecars = TakeoutNames(jsons).sidecars_of
    files = []
    for name, status in listing.photos.items():
        if name in folded:
            continue
        twin = twins[name][-1] if name in twins else None
        entries = takeout_sidecars(name) if jsons else ()
        if twin and jsons and not entries:
            entries = takeout_sidecars(twin)
        # A sidecar tells the bin from an album of that name, but it may be in another archive.
        records, hidden = entries, None if entries and hidden_here != LOCKED else hidden_here
        if xmps and (xmp := _xmp(xmps, name, twin, by_stem=name not in strangers)):
            entries = (xmp, *entries)
        stamp = None
        sidecars: tuple[bytes, ...] = ()
        for entry in entries:
            try:
                beside = entry.stat()
            except OSError as error:
                unreadable.append((prefix + entry.name, reason_of(error)))
                continue
            if S_ISREG(beside.st_mode):
                part = f"{beside.st_size}:{beside.st_mtime_ns}"
                stamp = f"{stamp} {part}" if stamp else part
                sidecars += (prefix + entry.name,)
        path, size, time = prefix + name, status.st_size, status.st_mtime_ns
        if records and not hidden and ((before := known(path)) is None or before.sidecar != stamp):
            try:
                hidden = hidden_by_sidecar(records, name, hidden_here)
            except OSError as error:  # so it may be a deleted photo
                unreadable.append((path, f"its sidecar cannot be read: {reason_of(error)}"))
                continue
        twin, listed = twin and prefix + twin, hidden and Listed(hidden)
        files.append(make(PhotoFile, (path, size, time, stamp, twin, sidecars, (), listed)))
    return files


def stem_of(name: bytes) -> bytes:
    return (name.rpartition(b".")[0] or name).lower()


def shot_of(name: bytes) -> bytes:
    """What twins have in common. Clips are also `a.MP` for `a.MP.jpg`, and `a_HEVC.MOV`."""
    return stem_of(name).removesuffix(b".mp").removesuffix(b"_hevc")


def _xmp(
    xmps: dict[bytes, Entry], name: bytes, twin: bytes | None, *, by_stem: bool
) -> Entry | None:
    """darktable and digiKam write a.jpg.xmp. Lightroom writes a.xmp, and means the RAW file."""
    found = xmps.get(name.lower()) or (xmps.get(twin.lower()) if twin else None)
    return found or (xmps.get(stem_of(name)) if by_stem else None)


def _twins(listing: Listing, known: Known) -> tuple[dict[bytes, list[bytes]], set[bytes]]:
    """The RAW files of each JPEG or HEIC, and the JPEGs that only share a RAW file's name."""
    raws = defaultdict(list)
    for name in listing.raws:
        raws[shot_of(name)].append(name)
    twins, strangers = {}, set()
    for name, status in listing.photos.items() if raws else ():
        namesakes = raws.get(shot_of(name))
        if namesakes and status.st_size and formats.suffix_of(name) in formats.DEVELOPED:
            if same := list(_same_shots(listing, known, name, namesakes)):
                twins[name] = same
            elif not all(map(formats.is_video, namesakes)):
                strangers.add(name)
    return twins, strangers


def _same_shots(listing: Listing, known: Known, name: bytes, raws: list[bytes]) -> Iterable[bytes]:
    """Cameras reuse names. Only files that are new or changed are opened to tell."""

    def is_as_known(name: bytes) -> bool:
        before, now = known(listing.prefix + name), listing.photos[name]
        return bool(before and before.size == now.st_size and before.mtime_ns == now.st_mtime_ns)

    folder = listing.root + listing.prefix
    recorded = known(listing.prefix + name) if is_as_known(name) else None
    for raw in raws:
        was_twin = recorded is not None and recorded.raw_twin == raw
        is_settled = was_twin or (recorded is not None and is_as_known(raw))
        if was_twin if is_settled else is_same_shot(folder + name, folder + raw):
            yield raw


def is_same_shot(developed: bytes, twin: bytes) -> bool:
    """A RAW file is, unless the EXIF differs. A video is only if something says so."""
    ours = _shot(developed)
    if formats.is_video(twin):
        return _is_live_photo(ours, os.fsdecode(twin))
    theirs = _shot(twin)
    if ours.model not in theirs.model and theirs.model not in ours.model:
        return False
    return ours.time is None or theirs.time is None or is_same_moment(ours.time, theirs.time)


def _is_live_photo(still: Shot, clip: str) -> bool:
    film = read_video(clip)
    if not 0 < film.get("duration", 0) <= LONGEST_LIVE_PHOTO:
        return False
    if (name := film.get("live_photo")) and still.maker_note.startswith(b"Apple"):
        return name.encode() in still.maker_note
    filmed = best_time(film, lambda utc: utc)
    if still.time and filmed:
        return is_same_moment(still.time, filmed)
    return bool(name) or clip.lower().endswith(".mp")


def _shot(path: bytes) -> Shot:
    with suppress(Exception), open_source(os.fsdecode(path)) as stream:  # decoding reports flaws
        blocks = file_blocks(stream)
        time = blocks.shot.get(Base.DateTimeOriginal) or blocks.main.get(Base.DateTimeOriginal)
        note = bytes(blocks.shot.get(Base.MakerNote, b""))
        return Shot(text(blocks.main.get(Base.Model)).lower(), parse_time(text(time)), note)
    return Shot()
