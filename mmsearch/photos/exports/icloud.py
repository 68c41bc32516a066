"""The tables "Photo Details.csv" that lie among the photos of an export from iCloud."""

import csv
import io
import os
import re
from unicodedata import normalize

from mmsearch.photos.finding.files import DELETED, HIDDEN, Listed, PhotoFile
from mmsearch.photos.source import read_text

TABLE = re.compile(rb"photo details.*\.csv", re.IGNORECASE)
_BIN = re.compile(rb"/iCloud Photos[^/]*/Recently Deleted/")


def with_details(folder: bytes, tables: list[bytes], files: list[PhotoFile]) -> list[PhotoFile]:
    """Both are of one folder. Raises OSError or csv.Error."""
    if _BIN.search(folder):
        return [file._replace(listed=Listed(DELETED)) for file in files]
    details: dict[str, Listed] = {}
    for row in (row for table in tables for row in _rows(folder + table) if "imgname" in row):
        states = (state for state in (DELETED, HIDDEN) if row.get(state, "").lower() == "yes")
        listed = Listed(next(states, None), utc=row.get("originalcreationdate"))
        if listed.hidden or _key(row["imgname"]) not in details:
            details[_key(row["imgname"])] = listed
    if not details:
        return files
    return [
        file.listed_as(details.get(_key(os.path.basename(file.path).decode(errors="replace"))))
        for file in files
    ]


def _rows(table: bytes) -> list[dict[str, str]]:
    text = read_text(table)
    if not (
        header := re.search(r"(?i)(?<![^\r\n])(?=[^\r\n]*img.?name)[^,;\t|\r\n]*([,;\t|])", text)
    ):
        return []
    lines = io.StringIO(text[header.start() :], newline=None)
    names, *rows = csv.reader(lines, delimiter=header[1], skipinitialspace=True)
    names = [re.sub("[^a-z]", "", name.lower()) for name in names]
    return [dict(zip(names, map(str.strip, row), strict=False)) for row in rows]


def _key(name: str) -> str:
    return normalize("NFC", name).lower()
