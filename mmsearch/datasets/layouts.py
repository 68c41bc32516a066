"""Public data sets as they are distributed. A layout that is not there has no splits."""

import html
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mmsearch.datasets.tables import (
    UNSPLIT,
    Caption,
    Split,
    folders_near,
    group_by_split,
    read_json,
    read_lines,
    read_table,
)
from mmsearch.errors import DatasetError

FLICKR8K_PHANTOM = "2258277193_586949ec62.jpg.1"  # has captions, but was never distributed
FLICKR8K_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
# Flickr30k comes without splits; these are the lists of Flickr30k Entities.
FLICKR30K_LISTS = {split: f"{split}.txt" for split in ("train", "val", "test")}
TOKEN = re.compile(r".+\.\w+#\d+")  # photo.jpg#0 names that photo's first caption
COCO_FILE = re.compile(r"captions_([a-z]+)(\d*)\.json")


def flickr8k(folder: Path) -> dict[str, Split]:
    return _flickr(folder, _find(folder, "Flickr8k.token.txt"), FLICKR8K_LISTS)


def flickr30k(folder: Path) -> dict[str, Split]:
    return _flickr(folder, _find(folder, "results_20130124.token"), FLICKR30K_LISTS)


def token_file(path: Path) -> dict[str, Split]:
    """Flickr's captions under any name: all of them, and the splits that are listed beside them."""
    # The text and the photos are separate archives, which often unpack side by side.
    folders = [*folders_near(path.parent), *folders_near(path.parent.parent)]
    splits = _flickr(path.parent, path, FLICKR30K_LISTS)
    splits |= _flickr(path.parent, path, FLICKR8K_LISTS)
    reads = {name: split.read for name, split in splits.items()}
    reads[UNSPLIT] = partial(_token_file, path)
    return {name: Split(read, folders) for name, read in reads.items()}


def _find(folder: Path, name: str) -> Path | None:
    return next((p for p in (folder / name, *folder.glob(f"*/{name}")) if p.is_file()), None)


def _flickr(folder: Path, tokens: Path | None, list_names: Mapping[str, str]) -> dict[str, Split]:
    if tokens is None:
        return {}
    lists = {split: path for split, name in list_names.items() if (path := _find(folder, name))}
    folders = folders_near(folder)
    splits = {name: Split(partial(_listed, tokens, path), folders) for name, path in lists.items()}
    return splits or {UNSPLIT: Split(partial(_token_file, tokens), folders)}


def _token_file(path: Path) -> Iterator[Caption]:
    """Rows of photo.jpg#0 and a caption."""
    for _, caption in read_table(path):
        if (image := re.sub(r"#\d+$", "", caption.image)) != FLICKR8K_PHANTOM:
            yield Caption(image, caption.text, caption.where)


def _listed(tokens: Path, photo_list: Path) -> Iterator[Caption]:
    captions: dict[str, list[Caption]] = {}
    for caption in _token_file(tokens):
        captions.setdefault(caption.image.removesuffix(".jpg"), []).append(caption)
    names = {line.strip(): n for n, line in enumerate(read_lines(photo_list), 1) if line.strip()}
    for name, number in names.items():
        if name.removesuffix(".jpg") not in captions:
            raise DatasetError(
                f"{photo_list}, line {number}: {name!r} has no caption in {tokens.name}. "
                "Remove that line, or download both files again."
            )
        yield from captions[name.removesuffix(".jpg")]


def coco(folder: Path) -> dict[str, Split]:
    """Splits go by their plain names, and by name and year where several years are there."""
    paths = sorted([*folder.glob("annotations/captions_*.json"), *folder.glob("captions_*.json")])
    found = {match: path for path in paths if (match := COCO_FILE.fullmatch(path.name))}
    several_years = len({match[2] for match in found}) > 1
    return {m[1] + m[2] * several_years: coco_file(path) for m, path in found.items()}


def coco_file(path: Path) -> Split:
    root = path.parent.parent if path.parent.name == "annotations" else path.parent
    near, name = folders_near(root), path.stem.removeprefix("captions_")
    return Split(partial(_coco_captions, path), [*(folder / name for folder in near), *near])


def _coco_captions(path: Path) -> list[Caption]:
    content = read_json(path)
    with _expecting(path, "COCO's captions format"):
        names = {image["id"]: image["file_name"] for image in content["images"]}
        captions: dict[object, list[Caption]] = {identifier: [] for identifier in names}
        for number, note in enumerate(content["annotations"], 1):
            where = f"{path}, annotation {number}"
            if (image := note["image_id"]) not in names:
                raise DatasetError(f"{where}: no image has the id {image!r}. Add it to 'images'.")
            captions[image].append(Caption(names[image].strip(), note["caption"].strip(), where))
    return [caption for group in captions.values() for caption in group]


def karpathy(folder: Path) -> dict[str, Split]:
    paths = sorted([*folder.glob("dataset.json"), *folder.glob("dataset_*.json")])
    paths = [path for path in paths if path.name not in ("dataset_info.json", "dataset_infos.json")]
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise DatasetError(f"{folder} holds several data sets ({names}). Give the path of one.")
    return karpathy_file(paths[0]) if paths else {}


def karpathy_file(path: Path) -> dict[str, Split]:
    content, captions = read_json(path), []
    with _expecting(path, "the format of Karpathy's splits"):
        for number, image in enumerate(content["images"], 1):
            name = Path(image.get("filepath", ""), image["filename"]).as_posix()
            for sentence in image["sentences"]:
                caption = Caption(name, sentence["raw"].strip(), f"{path}, image {number}")
                captions.append((image["split"], caption))
        return group_by_split(captions, folders_near(path.parent))


def pascal(folder: Path) -> dict[str, Split]:
    """The data set's web page saved with its photos, or sentence/ beside dataset/."""
    if texts := sorted(folder.glob("sentence/*/*.txt")):
        return {UNSPLIT: Split(partial(_pascal_files, texts), [folder / "dataset"])}
    if (page := folder / "index.html").is_file():
        return {UNSPLIT: Split(partial(_pascal_page, page), [folder])}
    return {}


def _pascal_files(paths: list[Path]) -> Iterator[Caption]:
    for path in paths:
        for number, line in enumerate(read_lines(path), 1):
            if line.strip():
                yield Caption(f"{path.parent.name}/{path.stem}.jpg", line, f"{path}, line {number}")


def _pascal_page(path: Path) -> Iterator[Caption]:
    image = None
    for number, line in enumerate(read_lines(path), 1):
        for source, text in re.findall(r'(?i)<img[^>]*src="([^"]+)"|<td>([^<]+)</td>', line):
            image = source or image
            if image and text.strip():
                yield Caption(image, html.unescape(text), f"{path}, line {number}")


@contextmanager
def _expecting(path: Path, layout: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(
            f"{path} is not in {layout} ({type(error).__name__}: {error}). Download it again, "
            "or write your captions as captions.csv with the columns image and caption."
        ) from error
