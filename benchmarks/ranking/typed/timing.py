"""What reading a query adds to its time: python -m benchmarks.ranking.typed.timing DATA_FOLDER

100,000 files, whose vectors are derived from real ones. Each query is asked with
`pixels_only=True`, and then for the first time in full. `--keep FOLDER` keeps the library.
"""

import argparse
import random
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.typed.library import arrange, build, unrelated_captions
from benchmarks.ranking.typed.metadata_queries import KINDS, metadata_queries
from benchmarks.ranking.typed.things import Thing, things_in, with_article
from benchmarks.scale.derived_vectors import derive
from benchmarks.stopwatch import cpu_name, seconds
from mmsearch.models.model import scorer_of

FILES, QUERIES_A_KIND = 100_000, 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path)
    arguments, chance = parser.parse_args(), random.Random(0)
    data = mmsearch.load_dataset(arguments.data / "coco", split="val")
    names = [thing.name for thing in things_in(data)[0]]
    nowhere, everywhere = np.zeros(FILES, bool), np.ones(FILES, bool)
    things = [Thing(name, nowhere, nowhere) for name in names]
    entries = arrange(FILES, things, unrelated_captions(arguments.data), truthful=False)
    some, shown = entries[:1000], [Thing(n, everywhere[:1000], everywhere[:1000]) for n in names]
    kinds = {"a thing": [*map(with_article, names)], "a caption": data.sentences}
    for title, with_thing in (("a name, place or date", False), ("that and a thing", True)):
        asked = (metadata_queries(kind, some, shown, with_thing=with_thing) for kind in KINDS)
        kinds[title] = [query for queries in asked for query in queries]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        if not (folder / "catalog.sqlite").exists():
            real = scorer_of(mmsearch.load_model()).encoder.cached_images(data.images)
            build(folder, np.concatenate(list(derive(real, FILES))), None, entries).close()
        photos = mmsearch.Collection(folder)
        photos.warm_up()
        print(f"{cpu_name()}\n\n| query | pixels only | in full | more |\n{'|---' * 4}|")
        totals = []
        for title, queries in kinds.items():
            times = [
                [seconds(partial(photos.search, query, pixels_only=only)) for only in (True, False)]
                for query in chance.sample(queries, QUERIES_A_KIND)
            ]
            totals += times
            print_row(title, times)
        print_row("all", totals)


def print_row(title: str, times: list[list[float]]) -> None:
    plain, full = 1000 * np.mean(times, axis=0)
    print(f"| {title} | {plain:.1f} ms | {full:.1f} ms | {full / plain - 1:.0%} |", flush=True)


if __name__ == "__main__":
    main()
