"""Apple Photos: a library with its previews and database, or an export from iCloud with its tables.

In a library, a photo has an id. Its original is `originals/A/<id>.heic`, unless that is only in
iCloud, and its previews are such as `resources/derivatives/A/<id>_1_105_c.jpeg`. A shared album's
originals are in `cloudsharing/data`.
"""

import csv
import glob
import io
import os
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mmsearch.photos.finding.files import DELETED, HIDDEN, Listed, PhotoFile
from mmsearch.photos.formats import folded, is_video
from mmsearch.photos.source import read_text

BUNDLE = b".photoslibrary"
ICLOUD_TABLE = re.compile(rb"photo details.*\.csv", re.IGNORECASE)
_ICLOUD_BIN = re.compile(rb"/iCloud Photos[^/]*/Recently Deleted/")

# Also in the libraries of iPhoto, Aperture and Photos before 2019, whose originals are in Masters.
_SCOPE = rb"(scopes/\w+/|resources/cloudsharing/)?"
_WORKING_FOLDER = re.compile(
    rb".*\.(photos?library|migratedphotolibrary|aplibrary)/" + _SCOPE + rb"(private|internal"
    rb"|database|external|Thumbnails|Previews|Attachments"
    rb"|resources/((?!(derivatives|renders|cloudsharing)\Z)[^/]+|derivatives/(cvt|thumbs)))",
    re.IGNORECASE | re.DOTALL,
)
_MEMBER = re.compile(
    rb"(?P<library>.*\.photoslibrary/" + _SCOPE + rb")((?P<original>originals"
    rb"|(?<=cloudsharing/)data(?!.*_[^/]*\Z))|resources/(derivatives|renders))/(.*/)?"
    rb"(?P<id>[^/_.]+)(?P<version>_[^/]*|\.poster)?(\.medium)?\.\w+",
    re.DOTALL,
)
_YEAR_2001 = 978_307_200  # Apple counts its seconds from then
_COLUMNS = "Z_PK ZUUID ZFILENAME ZTRASHEDSTATE ZHIDDEN ZDATECREATED ZLATITUDE ZLONGITUDE"
_MORE = "ZADDITIONALASSETATTRIBUTES"
_BEFORE_2019 = """select 'Masters/' || m.imagePath as ZUUID, min(v.isHidden) as ZHIDDEN,
    max(m.isInTrash, min(v.isInTrash)) as ZTRASHEDSTATE
    from RKMaster m join RKVersion v on v.masterUuid = m.uuid group by m.uuid"""


def is_working_folder(path: bytes) -> bool:
    """Whether this folder holds only a library's caches, such as faces cut out of photos."""
    return b"library/" in path and bool(_WORKING_FOLDER.fullmatch(path))


def is_working_file(path: bytes) -> bool:
    """Whether it lies in a working folder, or is the poster of a video."""
    if any(is_working_folder(os.fsencode(each)) for each in Path(os.fsdecode(path)).parents):
        return True
    if (found := _MEMBER.fullmatch(path)) is None or _is_original(path):
        return False
    original = found["library"] + b"originals/%c/%s" % (found["id"][0], found["id"])
    return any(map(is_video, glob.glob(glob.escape(original) + b".*")))


def library_photo(path: bytes) -> bytes | None:
    """A key that the original and all previews of one photo share. None outside a library."""
    found = _MEMBER.fullmatch(path) if BUNDLE in path else None
    return found["library"] + found["id"] if found else None


def without_previews(
    root: bytes, files: list[PhotoFile], left_out: Iterable[bytes]
) -> list[PhotoFile]:
    """Of each photo, the original or else the largest preview. None of one that was left out."""
    kept, groups = [], defaultdict(list)
    for file in files:
        if key := library_photo(root + file.path):
            groups[key].append(file)
        else:
            kept.append(file)
    unwanted = {library_photo(root + path) for path in left_out if _is_original(root + path)}
    for key, group in groups.items():
        best, *others = sorted(
            group, key=lambda f: (not _is_original(root + f.path), is_video(f.path), -f.size)
        )
        if _is_original(root + best.path) or key not in unwanted:
            kept.append(best._replace(previews=tuple(file.path for file in others)))
    return kept


def with_database(library: bytes, root: bytes, files: list[PhotoFile]) -> list[PhotoFile]:
    """The library's files, with what its database says. Raises OSError or sqlite3.Error."""
    photos = {}
    for name in ("photos.db", "Photos.sqlite"):
        if (database := Path(os.fsdecode(library), "database", name)).exists():
            photos = dict(_read_steadily(database))

    def listed(path: bytes) -> Listed | None:
        name = os.path.basename(path)
        keys = (re.split(rb"[_.]", name)[0], path.removeprefix(library), name)
        return next((photos[key] for key in keys if key in photos), None)

    return [file.listed_as(listed(root + file.path)) for file in files]


def _is_original(path: bytes) -> bool:
    """Not `<id>_3.mov`, the film of a Live Photo, or `<id>_4.cr2`, the RAW twin of a JPEG."""
    found = _MEMBER.fullmatch(path)
    return bool(found and found["original"] and not found["version"])


def _read_steadily(database: Path) -> list[tuple[bytes, Listed]]:
    """Without a lock and without a write, so it is read again if Photos changes it meanwhile."""
    for _ in range(3):
        before = database.stat().st_mtime_ns
        with TemporaryDirectory() as folder:
            log, address = Path(f"{database}-wal"), f"{database.as_uri()}?mode=ro&immutable=1"
            with suppress(FileNotFoundError):
                if log.stat().st_size:  # SQLite reads a log only under locks, so it gets a copy
                    shutil.copyfile(log, Path(folder, log.name))
                    address = shutil.copyfile(database, Path(folder, database.name)).as_uri()
            with closing(sqlite3.connect(address, uri=True)) as connection:
                photos = list(_photos(connection, is_old=database.suffix == ".db"))
        if database.stat().st_mtime_ns == before:
            return photos
    raise sqlite3.OperationalError("Photos is busy with it")


def _photos(database: sqlite3.Connection, *, is_old: bool) -> Iterator[tuple[bytes, Listed]]:
    """By their ids, and by their files' names."""
    tables = {name for (name,) in database.execute("select name from sqlite_master")}
    if is_old and "RKVersion" not in tables:  # a later library keeps an empty one
        return
    source = f"({_BEFORE_2019})" if is_old else "ZASSET" if "ZASSET" in tables else "ZGENERICASSET"
    zones = dict(_select(database, _MORE, "ZASSET ZTIMEZONEOFFSET")) if _MORE in tables else {}
    for key, *names, trashed, hidden, time, north, east in _select(database, source, _COLUMNS):
        why = DELETED if trashed else HIDDEN if hidden else None
        utc = None if time is None else time + _YEAR_2001
        listed = Listed(why, utc, zones.get(key), (north, east))
        yield from ((os.fsencode(name), listed) for name in names if name)


def _select(database: sqlite3.Connection, source: str, columns: str) -> sqlite3.Cursor:
    """Each release of Photos has other columns. One that it lacks is null."""
    has = {column[0] for column in database.execute(f"select * from {source}").description}
    names = (name if name in has else "null" for name in columns.split())
    return database.execute(f"select {', '.join(names)} from {source}")


def with_details(folder: bytes, tables: list[bytes], files: list[PhotoFile]) -> list[PhotoFile]:
    """With what iCloud's tables in the same folder say. Raises OSError or csv.Error."""
    if _ICLOUD_BIN.search(folder):
        return [file._replace(listed=Listed(DELETED)) for file in files]
    details: dict[str, Listed] = {}
    for row in (row for table in tables for row in _rows(folder + table) if "imgname" in row):
        states = (state for state in (DELETED, HIDDEN) if row.get(state, "").lower() == "yes")
        listed = Listed(next(states, None), utc=row.get("originalcreationdate"))
        if listed.hidden or folded(row["imgname"]) not in details:
            details[folded(row["imgname"])] = listed
    if not details:
        return files
    return [file.listed_as(details.get(folded(os.path.basename(file.path)))) for file in files]


def _rows(table: bytes) -> list[dict[str, str]]:
    text = read_text(table)
    header = re.search(r"(?i)(?<![^\r\n])(?=[^\r\n]*img.?name)[^,;\t|\r\n]*([,;\t|])", text)
    if not header:
        return []
    lines = io.StringIO(text[header.start() :], newline=None)
    names, *rows = csv.reader(lines, delimiter=header[1], skipinitialspace=True)
    names = [re.sub("[^a-z]", "", name.lower()) for name in names]
    return [dict(zip(names, map(str.strip, row), strict=False)) for row in rows]
