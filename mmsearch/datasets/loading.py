"""From a folder to one split's photos and captions."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from mmsearch.arguments import as_list, as_user_path
from mmsearch.datasets import layouts
from mmsearch.datasets.dataset import Dataset, check_dataset
from mmsearch.datasets.tables import (
    UNSPLIT,
    Caption,
    Split,
    folders_near,
    group_by_split,
    read_frame,
    read_json,
    read_table,
    split_name,
)
from mmsearch.errors import DatasetError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
SplitNames = str | Sequence[str]

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".json")
SPLIT_FILE = re.compile(r"(?:captions[_.-])?(train|val|dev|valid|validation|test)")


def load_dataset(folder: Source, *, split: SplitNames | None = None) -> Dataset:
    """Photos and captions from a data set's folder, its captions file, or a DataFrame.

    Reads Flickr8k, Flickr30k, COCO, Karpathy's splits, PASCAL sentences, and any CSV, TSV or
    JSON Lines of image and caption. `split` is required where there are several, and may join
    some, as in "train+restval".

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> data = mmsearch.load_dataset("shop/captions.csv")
    """
    splits = find_splits(folder)
    return read_splits(choose_splits(splits, split, source_name(folder)))


def as_dataset(data: object) -> Dataset:
    """What a user gave to be measured on. Of a DataFrame, that is every row."""
    if isinstance(data, pd.DataFrame):
        return read_splits([Split(lambda: (row for _, row in read_frame(data)), [Path.cwd()])])
    return check_dataset(data)


def source_name(source: Source) -> str:
    return "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def choose_splits(splits: dict[str, Split], wanted: SplitNames | None, source: str) -> list[Split]:
    if wanted is None and (UNSPLIT in splits or len(splits) == 1):
        return [splits.get(UNSPLIT) or next(iter(splits.values()))]
    named = [name for name in splits if name != UNSPLIT]
    given = [str(each) for each in as_list(wanted)]
    parts = (part for each in given for part in ([each] if each in named else each.split("+")))
    names = list(dict.fromkeys(map(split_name, parts)))
    if wanted is not None and names and set(names) <= set(named):
        return [splits[name] for name in names]
    if not named:
        raise DatasetError(f"{source} is not divided into splits. Leave split= out.")
    problem = "has several splits" if wanted is None else f"has no split {wanted!r}"
    raise DatasetError(f"{source} {problem}. Pass split= one of {', '.join(map(repr, named))}.")


def find_splits(folder: Source) -> dict[str, Split]:
    if isinstance(folder, pd.DataFrame):
        return group_by_split(read_frame(folder), [Path.cwd()])
    path = as_user_path(folder, "A data set").absolute()
    if not path.exists():
        raise DatasetError(f"There is no data set at {path}. Check the path.")
    try:
        splits = _in_folder(path) if path.is_dir() else _in_file(path)
    except OSError as error:
        raise DatasetError(f"Cannot read {path} ({error}). Check its permissions.") from error
    if not splits:
        raise DatasetError(
            f"Found no captions in {path}. Give a folder of Flickr8k, Flickr30k, COCO or PASCAL "
            "sentences, or one with a captions.csv whose columns are image and caption."
        )
    return splits


def read_splits(splits: Sequence[Split]) -> Dataset:
    """As one data set. Each split looks for its photos in its own folders."""
    captions, paths = list[Caption](), list[Path]()
    for split in splits:
        try:
            own = list(split.read())
        except OSError as error:
            raise DatasetError(f"Cannot read the captions ({error}). Check that file.") from error
        if not own:
            raise DatasetError(f"The split in {split.image_folders[0]} has no captions. Add some.")
        found: dict[str, Path] = {}
        for caption in own:
            if not caption.text.strip():
                raise DatasetError(
                    f"{caption.where}: the caption is empty. Fill it in, or remove it."
                )
            if caption.image not in found:
                found[caption.image] = _find_photo(caption, split.image_folders)
        captions += own
        paths += [found[caption.image] for caption in own]
    numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
    return Dataset(
        images=list(numbers),
        sentences=[unicodedata.normalize("NFC", " ".join(each.text.split())) for each in captions],
        image_index=np.array([numbers[path] for path in paths]),
    )


def _in_folder(folder: Path) -> dict[str, Split]:
    official = (layouts.flickr8k, layouts.karpathy, layouts.flickr30k, layouts.coco)
    for layout in (*official, _own_tables, layouts.pascal):
        if splits := layout(folder):
            return splits
    return {}


def _in_file(path: Path) -> dict[str, Split]:
    if path.suffix.lower() == ".json" and isinstance(content := read_json(path), dict):
        if "annotations" in content:
            return {UNSPLIT: layouts.coco_file(path)}
        if "images" in content:
            return layouts.karpathy_file(path)
    rows = list(read_table(path))
    if rows and all(not name and layouts.TOKEN.fullmatch(row.image) for name, row in rows):
        return layouts.token_file(path)
    return group_by_split(rows, folders_near(path.parent))


def _own_tables(folder: Path) -> dict[str, Split]:
    """captions.csv or the like; else a file a split, such as train.csv; else the only table."""
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in TABLE_SUFFIXES)
    files = [path for path in files if not path.name.startswith(".")]
    tables = [path for path in files if path.suffix.lower() not in (".txt", ".json")]
    named = [path for path in files if path.stem.lower() == "captions"]
    by_split = {p: m[1] for p in tables if (m := SPLIT_FILE.fullmatch(p.stem.lower()))}
    if not named and by_split and len(set(map(split_name, by_split.values()))) == len(by_split):
        rows = ((name, row) for path, name in by_split.items() for _, row in read_table(path))
        return group_by_split(rows, folders_near(folder))
    if len(candidates := named or tables) > 1:
        names = ", ".join(path.name for path in candidates)
        raise DatasetError(
            f"{folder} holds several captions files ({names}). Give the path of one."
        )
    return _in_file(candidates[0]) if candidates else {}


def _find_photo(caption: Caption, folders: Sequence[Path]) -> Path:
    # A list made on Windows has backslashes, and one made on macOS may have decomposed accents.
    slashed = caption.image.replace("\\", "/")
    composed, decomposed = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    for name in dict.fromkeys([caption.image, slashed, composed, decomposed]):
        for folder in folders:
            if os.path.isfile(path := folder / os.path.expanduser(name)):
                return path
    places = ", ".join(str(folder) for folder in folders if folder.is_dir()) or folders[0]
    raise DatasetError(
        f"{caption.where}: the photo {caption.image!r} is not in {places}. "
        "Put it there, or remove its captions."
    )
