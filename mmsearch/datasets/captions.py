"""What every layout is read into, before its photos are looked up."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from mmsearch.errors import DatasetError

UNSPLIT = ""
_SPLIT_SPELLINGS = {"dev": "val", "valid": "val", "validation": "val"}
_SPLIT_SPELLINGS |= {"training": "train", "testing": "test"}


@dataclass(frozen=True, slots=True)
class Caption:
    image: str  # as the file names it
    text: str
    where: str  # the file and line, for messages


@dataclass(frozen=True)
class Split:
    read: Callable[[], Iterable[Caption]]  # only the split asked for is parsed
    image_folders: Sequence[Path]


def split_name(spelling: str) -> str:
    name = spelling.strip().lower()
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
    content = path.read_bytes()
    # Only one legacy code page: a few accents are too little to tell them apart.
    read = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), "cp1252"])
    text, encoding = read.unicode_markup or "", str(read.original_encoding)
    if "\0" in text or not encoding.startswith(("utf", "cp1252")):
        raise DatasetError(f"{path} is not text in a common encoding. Save it as UTF-8.")
    if encoding == "cp1252":
        warnings.warn(
            f"{path} is not Unicode, so it is read as Windows-1252, which suits Western European "
            "languages only. For any other, save it as UTF-8.",
            stacklevel=1,
        )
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
