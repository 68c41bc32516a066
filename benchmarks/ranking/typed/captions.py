"""Whole sentences among folder names and metadata, and how far their confidence can be trusted.

python -m benchmarks.ranking.typed.captions DATA_FOLDER [--split val] [--every 5]
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.typed.library import (
    arrange,
    build,
    caching_encoder,
    unnamed,
    unrelated_captions,
)
from benchmarks.ranking.typed.things import things_in
from mmsearch.datasets.dataset import Dataset
from mmsearch.training.default.things import sentence_presence

MADE_ABSENT = 200


def is_first(found: list[mmsearch.Hits], right: np.ndarray) -> np.ndarray:
    return np.array([int(hits[0].id) for hits in found]) == right


def refused_when_absent(folder: Path, vectors, regions, english: Dataset) -> float:
    """The library is half of the photos, and none of them may show the caption."""
    half = len(vectors) // 2
    others = np.flatnonzero(english.image_index >= half)[::5]
    texts = [english.sentences[number] for number in others]
    may_show = sentence_presence(english, texts, others)[1][:half].any(axis=0)
    texts = [text for text, may in zip(texts, may_show, strict=True) if not may][:MADE_ABSENT]
    photos = build(folder, vectors[:half], regions[:half], unnamed(half))
    return np.mean([not hits for hits in photos.search_many(texts, min_confidence=0.5)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=("val", "test"))
    parser.add_argument("--every", type=int, default=1, help="take every nth caption")
    arguments = parser.parse_args()
    english = mmsearch.load_dataset(arguments.data / "flickr8k", split=arguments.split)
    number_of = {path.name: number for number, path in enumerate(english.images)}
    table = arguments.data / "german" / ("dev.csv" if arguments.split == "val" else "test.csv")
    files, german = zip(*list(csv.reader(table.read_text("utf-8").splitlines()))[1:], strict=True)
    languages = {
        "English": (english.sentences, english.image_index),
        "German": (german, np.array([number_of[file] for file in files])),
    }
    vectors, regions = caching_encoder().images_with_regions(english.images, cache=True)
    descriptions = unrelated_captions(arguments.data)
    entries = arrange(len(vectors), things_in(english)[0], descriptions, truthful=True)
    print("| captions | R@1, pixels only | R@1, arranged | own photo's confidence is 0.5 or more |")
    print("|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        photos = build(Path(scratch, "arranged"), vectors, regions, entries)
        for language, every in languages.items():
            texts, right = (each[:: arguments.every] for each in every)
            plain = is_first(photos.search_many(texts, k=1, pixels_only=True), right)
            found = photos.search_many(texts)
            sure = [
                any(int(hit.id) == own and hit.confidence >= 0.5 for hit in hits)
                for hits, own in zip(found, right, strict=True)
            ]
            shares = (
                f"{100 * np.mean(each):.1f}" for each in (plain, is_first(found, right), sure)
            )
            print(f"| {len(texts):,} in {language} | {' | '.join(shares)} |", flush=True)
        refused = refused_when_absent(Path(scratch, "half"), vectors, regions, english)
        print(f"\nEnglish captions of absent photos that return nothing: {refused:.0%}")


if __name__ == "__main__":
    main()
