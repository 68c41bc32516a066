"""Keywords, `without=` and duplicates on COCO's validation photos.

python -m benchmarks.ranking.queries DATA_FOLDER

The weights in collection/keywords.py and collection/queries.py were chosen on these photos.
"""

import io
import random
import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import mmsearch
from mmsearch.catalog.words import split_words
from mmsearch.models.model import scorer_of
from mmsearch.search import queries
from mmsearch.search.keywords import STOP_WORDS

PEOPLE = re.compile(r"\b(wo)?m[ae]n|person|people|boy|girl|child|kid|guy|lady|player|skier|surfer")
SCENES = "a beach|a kitchen|a street|a motorcycle|a horse|pizza|snow|a laptop|an umbrella|a bench"
NAMES = "Zanzibar|Grandma|Okonkwo wedding|Rome 2019|Ingrid|Tbilisi|tax return|Kyoto|Bartholomew"
COPIES = 40


def print_keywords(photos: mmsearch.Collection, data, first: list[str]) -> None:
    def recall(sentences: list[str], right: list[int]) -> str:
        found = photos.search_many(sentences, k=1)
        return f"{np.mean([h[0].id == str(n) for h, n in zip(found, right, strict=True)]):.1%}"

    every, chance = list(range(len(first))), random.Random(0)
    print(f"| R@1 among {len(first)} photos | |\n|---|---|")
    print(f"| a caption, no keywords | {recall(first, every)} |")
    counted = Counter(word for each in data.sentences for word in split_words(each))
    common = [word for word, _ in counted.most_common(300) if word not in STOP_WORDS]
    names = NAMES.split("|")
    for number in every:
        fields = {"title": f"IMG_{5000 + number}", "keywords": chance.sample(common, 3)}
        photos.update(fields, ids=number)
    print(f"| a caption, 3 common but wrong words on each photo | {recall(first, every)} |")
    numbered = [f"IMG_{5000 + number}" for number in every[:50]]
    print(f"| a file's name | {recall(numbered, every[:50])} |")
    named = chance.sample(every, len(names))
    for name, number in zip(names, named, strict=True):
        photos.update({"title": name}, ids=number)
    print(f"| a title that says nothing of the pixels | {recall(names, named)} |\n")


def print_without(photos: mmsearch.Collection, captions: list[str]) -> None:
    print("| top 5 for 10 scenes | captions mention people | mention the scene |\n|---|---|---|")
    scenes = SCENES.split("|")
    for weight in sorted({queries.WITHOUT_WEIGHT, 0, 0.3, 0.6}):
        with patch.object(queries, "WITHOUT_WEIGHT", weight):
            found = photos.search_many(scenes, k=5, without="people")
        texts = [
            (s, captions[int(h.id)]) for s, hits in zip(scenes, found, strict=True) for h in hits
        ]
        people = np.mean([bool(PEOPLE.search(text)) for _, text in texts])
        on_topic = np.mean([scene.split()[-1] in text for scene, text in texts])
        used = " (used)" * (weight == queries.WITHOUT_WEIGHT)
        print(f"| `without='people'`, weight {weight}{used} | {people:.0%} | {on_topic:.0%} |")
    print()


def print_duplicates(model: mmsearch.Model, paths: list[Path], vectors: np.ndarray) -> None:
    def copy(path: Path, scale: float, quality: int) -> bytes:
        with Image.open(path) as image:
            size = (int(image.width * scale), int(image.height * scale))
            image.convert("RGB").resize(size).save(stream := io.BytesIO(), "JPEG", quality=quality)
        return stream.getvalue()

    nearest = np.partition(vectors @ vectors.T, -2)[:, -2]
    cosines = {"the nearest other photo": nearest}
    for name, scale, quality in (("JPEG quality 60", 1, 60), ("two thirds the size", 2 / 3, 85)):
        copies = model.encode_images([copy(path, scale, quality) for path in paths[:COPIES]])
        cosines[f"a copy at {name}"] = np.einsum("ij,ij->i", copies, vectors[:COPIES])
    limits = (0.9, 0.93, 0.95, 0.97)
    print(f"| share at or above a cosine of | {' | '.join(map(str, limits))} |\n{'|---' * 5}|")
    for name, values in cosines.items():
        print(f"| {name} | {' | '.join(f'{np.mean(values >= each):.1%}' for each in limits)} |")


def main(folder: Path) -> None:
    data, model = mmsearch.load_dataset(folder / "coco", split="val"), mmsearch.load_model()
    scorer = scorer_of(model)
    vectors = scorer.encoder.cached_images(data.images)
    captions = [[] for _ in data.images]
    for sentence, number in zip(data.sentences, data.image_index, strict=True):
        captions[number].append(sentence)
    cached = patch.object(scorer, "reconstruct", partial(scorer.reconstruct, cache=True))
    with tempfile.TemporaryDirectory() as scratch, cached:
        photos = mmsearch.Collection(scratch)
        photos.add_vectors(vectors, ids=range(len(vectors)))
        print_without(photos, [" ".join(each).lower() for each in captions])
        print_keywords(photos, data, [each[0] for each in captions])
    print_duplicates(model, data.images, vectors)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
