"""From a folder to one split's photos and captions."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmsearch.datasets import layouts
from mmsearch.datasets.captions import (
    UNSPLIT,
    Caption,
    Split,
    folders_near,
    group_by_split,
    read_json,
    split_name,
)
from mmsearch.datasets.dataset import Dataset
from mmsearch.datasets.tables import read_table
from mmsearch.errors import DatasetError, InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".json")
SPLIT_FILE = re.compile(r"(?:captions[_.-])?(train|val|dev|valid|validation|test)")


def load_dataset(folder: str | os.PathLike[str], *, split: str | None = None) -> Dataset:
    """Photos and captions from a data set's folder, or from its captions file.

    Reads Flickr8k, Flickr30k, COCO, Karpathy's splits, PASCAL sentences, and any CSV, TSV or
    JSON Lines of image and caption. `split` is required where there are several.

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> data = mmsearch.load_dataset("shop/captions.csv")
    """
    splits = find_splits(folder)
    if split is None and len(splits) == 1:
        return read_split(*splits.values())
    if isinstance(split, str) and split and (name := split_name(split)) in splits:
        return read_split(splits[name])
    if UNSPLIT in splits:
        raise DatasetError(f"{folder} is not divided into splits. Leave split= out.")
    problem = "has several splits" if split is None else f"has no split {split!r}"
    raise DatasetError(f"{folder} {problem}. Pass split= one of {', '.join(map(repr, splits))}.")


def find_splits(folder: str | os.PathLike[str]) -> dict[str, Split]:
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"A data set is named by its folder, not by {folder!r}.")
    path = Path(folder).expanduser().absolute()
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


def read_split(split: Split) -> Dataset:
    try:
        captions = list(split.read())
    except OSError as error:
        raise DatasetError(f"Cannot read the captions ({error}). Check that file.") from error
    if not captions:
        raise DatasetError(f"The split in {split.image_folders[0]} has no captions. Add some.")
    paths: dict[str, Path] = {}
    for caption in captions:
        if not caption.text.strip():
            raise DatasetError(f"{caption.where}: the caption is empty. Fill it in, or remove it.")
        if caption.image not in paths:
            paths[caption.image] = _find_photo(caption, split.image_folders)
    numbers = {path: number for number, path in enumerate(dict.fromkeys(paths.values()))}
    return Dataset(
        images=list(numbers),
        sentences=[unicodedata.normalize("NFC", " ".join(each.text.split())) for each in captions],
        image_index=np.array([numbers[paths[caption.image]] for caption in captions]),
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
    return group_by_split(read_table(path), folders_near(path.parent))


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
            if os.path.isfile(path := folder / name):
                return path
    places = ", ".join(str(folder) for folder in folders if folder.is_dir()) or folders[0]
    raise DatasetError(
        f"{caption.where}: the photo {caption.image!r} is not in {places}. "
        "Put it there, or remove its captions."
    )
