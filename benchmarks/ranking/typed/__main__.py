"""What people type: python -m benchmarks.ranking.typed DATA_FOLDER [--sets SET ...] [--misses]

Things in five wordings, names, places, dates, cutoffs and negation, through `Collection.search`.
Which photos show a thing comes from the data sets' captions, and the rest from generated metadata.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.typed.library import (
    arrange,
    build,
    caching_encoder,
    numbers,
    unnamed,
    unrelated_captions,
)
from benchmarks.ranking.typed.metadata_queries import KINDS, metadata_queries
from benchmarks.ranking.typed.things import WORDINGS, Thing, things_in, with_article
from mmsearch.datasets.dataset import Dataset
from mmsearch.encoders.base import DualEncoder
from mmsearch.training.default.things import average_precision

LIBRARIES = {
    "coco-val": ("coco", "val"),
    "flickr8k-dev": ("flickr8k", "val"),
    "flickr8k-train": ("flickr8k", "train"),
}
NEGATIONS = ("{} without {}", "{} with no {}", "{} but not {}")
NEGATED_PAIRS = 60
Rows = Iterator[tuple[str, str]]


def mean_precision(orders: list[np.ndarray], things: list[Thing]) -> float:
    pairs = zip(orders, things, strict=True)
    return 100 * float(np.mean([average_precision(o, t.shows, t.may_show) for o, t in pairs]))


def by_wording(values: list[float]) -> str:
    return f"{np.mean(values):.1f} ({' / '.join(f'{each:.1f}' for each in values)})"


def precision_rows(libraries: dict, cosines, things: list[Thing]) -> Rows:
    wordings = [[word(thing.name) for thing in things] for word in WORDINGS.values()]
    plain = [mean_precision(list(np.argsort(-cosines(texts))), things) for texts in wordings]
    yield "Mean average precision, plain cosine", by_wording(plain)
    for name, photos in libraries.items():
        orders = ([numbers(photos.search(text, k=None)) for text in texts] for texts in wordings)
        yield f"The same, {name}", by_wording([mean_precision(each, things) for each in orders])


def cutoff_rows(photos: mmsearch.Collection, things: list[Thing], absent: list[Thing]) -> Rows:
    def f1(thing: Thing, word) -> float:
        found = numbers(photos.search(word(thing.name), k=None, min_confidence=0.5))
        right, wrong = thing.shows[found].sum(), (~thing.may_show[found]).sum()
        return 200 * right / (right + wrong + thing.shows.sum())

    scores = [np.mean([f1(thing, word) for thing in things]) for word in WORDINGS.values()]
    yield "F1 at `min_confidence=0.5`", by_wording(scores)
    found = photos.search_many([with_article(t.name) for t in absent], min_confidence=0.5)
    yield "Absent things that return nothing", share([not hits for hits in found])
    found = photos.search_many([with_article(t.name) for t in things], min_confidence=0.5)
    yield "Present things that return something", share([bool(hits) for hits in found])


def metadata_rows(photos: mmsearch.Collection, entries: list, things: list[Thing], misses) -> Rows:
    for with_thing in (False, True):
        for kind in KINDS:
            queries = metadata_queries(kind, entries, things, with_thing=with_thing)
            firsts = [numbers(hits)[0] for hits in photos.search_many(list(queries), k=1)]
            right = [answers[n] for answers, n in zip(queries.values(), firsts, strict=True)]
            misses += [
                query for query, is_right in zip(queries, right, strict=True) if not is_right
            ]
            yield f"First hit right: {kind}{', with a thing' * with_thing}", share(right)


def negation_rows(photos: mmsearch.Collection, things: list[Thing]) -> Rows:
    """For things that are often together, and often enough apart to fill a top 10."""
    pairs = [
        (wanted, unwanted)
        for wanted in things
        for unwanted in things
        if (wanted.shows & unwanted.may_show).sum() >= max(2, wanted.shows.sum() / 8)
        and (wanted.shows & ~unwanted.may_show).sum() >= 10
    ]
    pairs = random.Random(0).sample(pairs, min(len(pairs), NEGATED_PAIRS))
    for title, wordings in (("the plain query", ["{}"]), ("with a negation", NEGATIONS)):
        counts = []
        for place, (wanted, unwanted) in enumerate(pairs):
            wording = wordings[place % len(wordings)]
            other = unwanted.name if "no " in wording else with_article(unwanted.name)
            top = numbers(photos.search(wording.format(with_article(wanted.name), other)))
            counts.append([unwanted.may_show[top].sum(), wanted.may_show[top].sum()])
        bad, good = np.mean(counts, axis=0)
        yield f"Unwanted (wanted) things in the top 10, {title}", f"{bad:.2f} ({good:.1f})"


def share(flags: list[bool]) -> str:
    return f"{100 * np.mean(flags):.0f}% of {len(flags)}"


def rows(data: Dataset, encoder: DualEncoder, descriptions: list[str], misses: list[str]) -> Rows:
    vectors, regions = encoder.images_with_regions(data.images, cache=True)
    things, absent = things_in(data)
    yield "Photos, and things", f"{len(vectors):,}, {len(things)}"
    entries = arrange(len(vectors), things, descriptions, truthful=True)
    with tempfile.TemporaryDirectory() as scratch:
        clean = build(Path(scratch, "clean"), vectors, regions, unnamed(len(vectors)))
        misleading = arrange(len(vectors), things, descriptions, truthful=False)
        libraries = {
            "mmsearch on clean names": clean,
            "with misleading names": build(
                Path(scratch, "misleading"), vectors, regions, misleading
            ),
            "with truthful ones too": (
                photos := build(Path(scratch, "both"), vectors, regions, entries)
            ),
        }
        yield from precision_rows(
            libraries, lambda t: encoder.encode_sentences(t) @ vectors.T, things
        )
        yield from cutoff_rows(photos, things, absent)
        yield from metadata_rows(photos, entries, things, misses)
        yield from negation_rows(photos, things)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--misses", action="store_true", help="list the wrong first hits' queries")
    arguments = parser.parse_args()
    encoder = caching_encoder()
    descriptions = unrelated_captions(arguments.data)
    for name in arguments.sets:
        folder, split = LIBRARIES[name]
        data, misses = mmsearch.load_dataset(arguments.data / folder, split=split), []
        print(f"\n| | {name} |\n|---|---|")
        for title, value in rows(data, encoder, descriptions, misses):
            print(f"| {title} | {value} |", flush=True)
        if arguments.misses:
            print(misses)


if __name__ == "__main__":
    main()
