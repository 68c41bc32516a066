"""Words in photos: python -m benchmarks.ranking.read_text DATA_FOLDER

The library is coco/val and 200 generated pages. Their running text is made of COCO's training
captions, so it has the very words that people search photos for. The collection is kept in the
cache folder: delete it after a change to how text is read.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.generated_pages import generated_page
from benchmarks.ranking.typed.library import caching_encoder, unrelated_captions
from benchmarks.ranking.typed.things import WORDINGS, things_in
from mmsearch.datasets.dataset import Dataset
from mmsearch.display.grid import name_of
from mmsearch.models.text_gate import TextGate
from mmsearch.runtime.cache_folder import cache_folder
from mmsearch.training.default.things import average_precision

PAGES = 200
SIGN = re.compile(
    r"(?i)\b(signs?|menu|says|reads|billboard|banner|advertis\w+|graffiti|label\w*)\b"
)


def write_pages(folder: Path, sentences: list[str]) -> dict[Path, tuple[str, str]]:
    """The kind and the query of each."""
    folder.mkdir(parents=True, exist_ok=True)
    pages = {}
    for number in range(PAGES):
        kind, image, query = generated_page(number, sentences)
        if not (path := folder / f"page-{number}.jpg").exists():
            image.save(path, quality=85)
        pages[path] = kind, query
    return pages


def everyday_scores(photos: mmsearch.Collection, data: Dataset, **options) -> tuple[float, float]:
    """Mean average precision of things, and R@1 of captions. A page is always a wrong answer."""
    place_of = defaultdict(lambda: -1, {path.name: n for n, path in enumerate(data.images)})
    precisions = []
    for thing in things_in(data)[0]:
        shows, may_show = np.append(thing.shows, False), np.append(thing.may_show, False)
        texts = [word(thing.name) for word in WORDINGS.values()]
        for hits in photos.search_many(texts, k=None, **options):
            order = np.array([place_of[name_of(hit)] for hit in hits])
            precisions.append(average_precision(order, shows, may_show))
    found = photos.search_many(data.sentences, k=1, **options)
    firsts = np.array([place_of[name_of(hits[0])] for hits in found])
    return 100 * np.mean(precisions), 100 * np.mean(firsts == data.image_index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    source, folder = parser.parse_args().data, cache_folder() / "benchmarks" / "read-text"
    data, encoder = mmsearch.load_dataset(source / "coco", split="val"), caching_encoder()
    pages = write_pages(folder / "pages", unrelated_captions(source))
    captions = zip(data.sentences, data.image_index, strict=True)
    signs = sorted({data.images[image] for text, image in captions if SIGN.search(text)})
    groups = {"coco/val": data.images, "Those said to show a sign": signs, "The pages": list(pages)}
    for name, paths in groups.items():
        share = TextGate(encoder).may_hold_text(encoder.cached_images(paths)).mean()
        print(f"{name}: {share:.1%} are sent to OCR", flush=True)

    photos = mmsearch.Collection(folder / "collection")
    photos.add([data.images[0].parent, folder / "pages"], ocr=True)
    firsts = defaultdict(list)
    for path, (kind, query) in pages.items():
        firsts[kind].append(photos.search(query)[0].path == path)
    print("\n| page | found first |\n|---|---|")
    for kind, right in firsts.items():
        print(f"| {kind} | {sum(right)} of {len(right)} |")

    plain, paths = mmsearch.Collection(folder / "unread"), [*data.images, *pages]
    fields = [{"is_page": path in pages} for path in paths]
    plain.add_vectors(encoder.cached_images(paths), ids=[p.name for p in paths], metadata=fields)
    print("\n| library | things: mean average precision | captions: R@1 |\n|---|---|---|")
    libraries = {
        "The photos alone": (plain, {"where": {"is_page": False}}),
        "With the pages, unread": (plain, {}),
        "With the pages, read": (photos, {}),
    }
    for name, (library, options) in libraries.items():
        scores = (f"{score:.1f}" for score in everyday_scores(library, data, **options))
        print(f"| {name} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
