"""Captions from CSV, TSV, JSON, JSON Lines or a DataFrame, before their photos are looked up."""

import csv
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from mmsearch.arguments import warn
from mmsearch.errors import DatasetError
from mmsearch.photos.formats import PHOTOS

UNSPLIT = ""
_SPLIT_SPELLINGS = {"dev": "val", "valid": "val", "validation": "val"}
_SPLIT_SPELLINGS |= {"training": "train", "testing": "test"}
SEPARATORS = ("\t", ",", ";", "|")
IMAGE_HEADER = re.compile(r"(image|img|photo|picture)s?(file)?(name|path)?|file(name|path)?s?|path")
IMAGE_ID_HEADER = re.compile(r"(image|img|photo)id")
CAPTION_HEADER = re.compile(
    r"(?:image|photo)?(caption|sentence|text|description|comment|alttext)s?(?:text)?\d*"
)
SPLIT_HEADER = re.compile(r"split|set|subset|partition")
_SUFFIXES = "|".join(sorted(suffix.decode() for suffix in PHOTOS))
IMAGE_FILE = re.compile(rf".+\.({_SUFFIXES})(\.1)?(#\d+)?", re.IGNORECASE)
_EXPECTED = "Name one column 'image' and one 'caption'."


@dataclass(frozen=True, slots=True)
class Caption:
    image: str  # as the file names it
    text: str
    where: str  # the file and line, for messages


@dataclass(frozen=True)
class Split:
    read: Callable[[], Iterable[Caption]]  # only the split asked for is parsed
    image_folders: Sequence[Path]


@dataclass(frozen=True)
class Columns:
    image: int
    captions: Sequence[int]
    split: int | None
    count: int


def split_name(spelling: str) -> str:
    name = unicodedata.normalize("NFKC", spelling).strip().rstrip(".").lower()
    return _SPLIT_SPELLINGS.get(name, name)


def group_by_split(
    captions: Iterable[tuple[str, Caption]], image_folders: Sequence[Path]
) -> dict[str, Split]:
    groups: dict[str, list[Caption]] = {}
    for split, caption in captions:
        groups.setdefault(split_name(split), []).append(caption)
    return {name: Split(group.copy, image_folders) for name, group in groups.items()}


def read_lines(path: Path) -> list[str]:
    """Lines as an editor numbers them, whatever the encoding and the line ends."""
    read = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    text, encoding = read.unicode_markup or "", str(read.original_encoding)
    if "\0" in text or not encoding.startswith(("utf", "cp1252")):
        raise DatasetError(f"{path} is not text in a common encoding. Save it as UTF-8.")
    if encoding == "cp1252":
        warn(f"{path} is read as Windows-1252. Unless it is Western European, save it as UTF-8.")
    return re.split(r"\r*\n|\r", text.lstrip("\ufeff").rstrip("\x1a"))


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DatasetError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). "
            "Mend that line, or download the file again."
        ) from error


def read_json(path: Path) -> Any:
    return parse_json("\n".join(read_lines(path)), path)


def folders_near(folder: Path) -> list[Path]:
    """Where photos may lie: the folder, and its subfolders that are named for images."""
    named = re.compile(r"image|photo|img|pic|_dataset", re.IGNORECASE)

    def within(parent: Path) -> list[Path]:
        return sorted(p for p in parent.iterdir() if named.search(p.stem) and p.is_dir())

    # Archives often unpack into a folder of their own name, one level further down.
    children = within(folder)
    return [folder, *children, *(inner for child in children for inner in within(child))]


def read_table(path: Path) -> Iterator[tuple[str, Caption]]:
    """Each caption, after the name of its split."""
    if path.suffix.lower() == ".json":
        records = read_json(path)
        for number, record in enumerate(records if isinstance(records, list) else [records], 1):
            yield from _from_record(record, f"{path}, entry {number}")
        return
    lines = read_lines(path)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield from _from_record(parse_json(line, path, number), f"{path}, line {number}")
    else:
        yield from _from_delimited(lines, path)


def read_frame(frame: Any) -> Iterator[tuple[str, Caption]]:
    """As `read_table`, of a pandas DataFrame."""
    if not (columns := _find_columns([str(name) for name in frame.columns], "The DataFrame")):
        raise DatasetError(f"The DataFrame's columns are {list(frame.columns)}. {_EXPECTED}")
    if frame.empty:
        raise DatasetError("The DataFrame is empty. Give it a row for each caption.")
    for label, *cells in frame.astype(object).where(frame.notna(), "").itertuples():
        plain = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
        if isinstance(image := plain[columns.image], os.PathLike):
            plain[columns.image] = os.fspath(image)
        where = f"The DataFrame, row {label!r}"
        if not isinstance(plain[columns.image], str):
            raise DatasetError(f"{where}: the image must be a file's path. Save it first.")
        yield from _from_cells(plain, columns, where)


def _find_columns(header: Sequence[str], where: str) -> Columns | None:
    names = [_plain(name) for name in header]

    def matching(pattern: re.Pattern[str]) -> dict[int, re.Match[str]]:
        return {n: match for n, name in enumerate(names) if (match := pattern.fullmatch(name))}

    images = matching(IMAGE_HEADER) or matching(IMAGE_ID_HEADER)
    captions = matching(CAPTION_HEADER)
    if not images or not captions:
        return None
    captions = {n: match for n, match in captions.items() if match[1] == "caption"} or captions
    # caption_1 beside caption_2 is plain; text beside description is not.
    if len(images) > 1 or len({match[1] for match in captions.values()}) > 1:
        rivals = " and ".join(repr(header[n]) for n in (images if len(images) > 1 else captions))
        raise DatasetError(f"{where}: cannot tell which of {rivals} to read. {_EXPECTED}")
    split = next(iter(matching(SPLIT_HEADER)), None)
    return Columns(next(iter(images)), list(captions), split, len(header))


def _from_record(record: object, where: str) -> Iterator[tuple[str, Caption]]:
    if not isinstance(record, dict) or not (columns := _find_columns(list(record), where)):
        raise DatasetError(f'{where}: expected {{"image": "a.jpg", "caption": "a dog"}}.')
    yield from _from_cells(list(record.values()), columns, where)


def _from_cells(
    cells: Sequence[object], columns: Columns, where: str
) -> Iterator[tuple[str, Caption]]:
    image = cells[columns.image]
    texts = [cells[n] for n in columns.captions]
    texts = [
        text for cell in texts for text in (cell if isinstance(cell, list | tuple) else [cell])
    ]
    if not isinstance(image, str) or not all(isinstance(text, str | None) for text in texts):
        raise DatasetError(f"{where}: the image and its captions must be text. Put them in quotes.")
    written = [text for text in texts if isinstance(text, str) and text.strip()]
    split = UNSPLIT if columns.split is None else str(cells[columns.split] or "").strip()
    lacks = {"image": not image.strip(), "caption": not written}
    lacks["split"] = columns.split is not None and not split
    for name in filter(lacks.get, lacks):
        raise DatasetError(f"{where}: the {name} is empty. Fill it in, or remove the row.")
    for text in written:
        yield split, Caption(image.strip(), text, where)


def _find_header(lines: Sequence[str], path: Path) -> tuple[int, str, Columns]:
    """Where the rows start, past any title, and how they are laid out."""
    folders = folders_near(path.parent)

    def names_photo(cell: str) -> bool:
        return bool(IMAGE_FILE.fullmatch(cell)) or any(os.path.isfile(f / cell) for f in folders)

    first_row = None  # a row that starts with a photo is never a title, however malformed
    for number, line in enumerate(lines[:100]):
        for separator in SEPARATORS:
            cells = _cells(line, separator)
            if cells and names_photo(cells[0].strip()) and cells[0].strip() != path.name:
                first_row = number if first_row is None else first_row
                if len(cells) > 1:
                    _refuse_other_tables(lines[:first_row], cells, separator, path)
                    return first_row, separator, Columns(0, [1], None, 2)  # no header at all
            elif columns := _find_columns(cells, f"{path}, line {number + 1}"):
                return number + 1, separator, columns
    raise DatasetError(f"{path}, line 1: found no header from here on. {_EXPECTED}")


def _refuse_other_tables(above: Sequence[str], row: list[str], separator: str, path: Path) -> None:
    """Without a column named for captions, the second is read: unless it shows itself another."""
    for number, line in enumerate(above, 1):
        names = [name for cell in _cells(line, separator) if (name := _plain(cell))]
        if len(names) > 1 and IMAGE_HEADER.fullmatch(names[0].removesuffix("id")):
            raise DatasetError(f"{path}, line {number}: no column holds captions. {_EXPECTED}")
    if split_name(row[1]) in ("train", "val", "test"):
        raise DatasetError(f"{path} lists splits, as in {row[1]!r}, and no captions. {_EXPECTED}")


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])


def _plain(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading).casefold()


def _from_delimited(lines: Sequence[str], path: Path) -> Iterator[tuple[str, Caption]]:
    start, separator, columns = _find_header(lines, path)
    for number, cells in _rows(lines, start, separator, path):
        where = f"{path}, line {number}"
        repeated_header = start and lines[number - 1] == lines[start - 1]
        if repeated_header or not any(cell.strip() for cell in cells):
            continue
        if any(cell.strip() for cell in cells[columns.count :]):
            raise DatasetError(
                f"{where}: {len(cells)} fields where {columns.count} are expected. "
                f"Put a caption that holds {separator!r} in double quotes."
            )
        yield from _from_cells(cells + [""] * (columns.count - len(cells)), columns, where)


def _rows(
    lines: Sequence[str], start: int, separator: str, path: Path
) -> list[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    ended = (line + "\n" for line in lines[start:])
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    rows, number = [], start + 1
    try:
        for cells in reader:
            rows.append((number, cells))
            number = start + reader.line_num + 1
            if any("\n" in cell and "\t" in cell for cell in cells):
                raise csv.Error("it swallows the rows below")
    except csv.Error as error:
        if separator == "\t":  # plain TSV has no quoting, so its quotes are the caption's own
            return [(n, line.split("\t")) for n, line in enumerate(lines[start:], start + 1)]
        raise DatasetError(
            f"{path}, line {number}: a quote is out of place ({error}). "
            'Put the whole caption in double quotes, and write a quote within it as "".'
        ) from error
    return rows
