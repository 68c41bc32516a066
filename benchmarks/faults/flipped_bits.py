"""Flip one bit of a catalogue at a time, and use the collection in every way.

python -m benchmarks.faults.flipped_bits [--flips 1000] [--seed 0]

Each call must answer with scores of a sane size, or raise one of mmsearch's own errors. A flip that
leaves a plausible value, such as another letter in a title, cannot be noticed.
"""

import argparse
import logging
import random
import shutil
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import mmsearch
from benchmarks.cheap_model import cheap_model, picture, write_photo

LARGEST_SCORE = 1e4


def fill(photos: mmsearch.Collection, library: Path) -> None:
    for seed in range(6):
        write_photo(library / f"Rome {seed % 2}" / f"{seed}.png", seed % 5)
    photos.add(library)
    fields = [{"title": "Café", "price": seed, "taken": "2024-06-15"} for seed in range(3)]
    photos.add_images(map(picture, range(3)), ids=list("abc"), metadata=fields, thumbnails=True)
    photos.add_sentences(["A dog swims.", "Ein Hund läuft."])


def uses(photos: mmsearch.Collection, library: Path) -> list:
    return [
        lambda: photos.search("a café in Rome"),
        lambda: photos.search(like="a", group_by="price"),
        lambda: photos.search("a dog", folder="Rome 1", where={"width": {">": 1}}),
        lambda: photos.search_sentences(picture(0)),
        lambda: photos.get(sort="-price", k=2, taken=2024, where={"title": {"contains": "é"}}),
        lambda: sum(photos.duplicates(), mmsearch.Hits()),
        photos.info,
        photos.to_pandas,
        lambda: photos.add(library),
        lambda: photos.update({"n": 1}, ids="b"),
        lambda: photos.remove(ids="c"),
        photos.prune,
    ]


def outcome(folder: Path, library: Path, model: mmsearch.Model) -> str:
    result = "answered"
    try:
        with mmsearch.Collection(folder, model=model) as photos:
            for use in uses(photos, library):
                try:
                    hits = found if isinstance(found := use(), mmsearch.Hits) else []
                    if not all(abs(hit.score or 0) < LARGEST_SCORE for hit in hits):
                        return "WRONG: an absurd score"
                except mmsearch.MMSearchError:
                    result = "a clear error"
    except mmsearch.MMSearchError:
        return "a clear error"
    except Exception as error:
        ours = [f for f in traceback.extract_tb(error.__traceback__) if "mmsearch" in f.filename]
        return f"WRONG: {type(error).__name__} in {Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return result


def flip_bits(scratch: Path, flips: int, seed: int) -> Counter[str]:
    model, chance, outcomes = cheap_model(), random.Random(seed), Counter[str]()
    library, folder = scratch / "library", scratch / "index"
    with mmsearch.Collection(folder, model=model) as photos:
        fill(photos, library)
    whole = (folder / "catalog.sqlite").read_bytes()
    # Most of the file is empty, or the text of its schema, or vectors. Give the rest their share.
    pages = [range(start, start + 4096) for start in range(0, len(whole), 4096)]
    used = [places for page in pages if len(places := [n for n in page if whole[n]]) > 8]
    for _ in range(flips):
        damaged = bytearray(whole)
        damaged[chance.choice(chance.choice(used))] ^= 1 << chance.randrange(8)
        shutil.rmtree(folder)
        folder.mkdir()
        (folder / "catalog.sqlite").write_bytes(damaged)
        with warnings.catch_warnings(action="ignore"):
            outcomes[outcome(folder, library, model)] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flips", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = flip_bits(Path(scratch), options.flips, options.seed)
    for name, count in outcomes.most_common():
        print(f"{count:6} {name}")
    sys.exit(any(name.startswith("WRONG") for name in outcomes))


if __name__ == "__main__":
    main()
