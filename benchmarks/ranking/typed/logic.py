"""And, or, not and examples: python -m benchmarks.ranking.typed.logic DATA_FOLDER [--part val]

On COCO's object labels, through `Collection.search`. An object under 0.5% of its photo (1% for F1)
counts neither way. Each row has up to 60 pairs of kinds, drawn from those with enough right photos.
"""

import argparse
import random
import tempfile
from itertools import combinations, permutations
from pathlib import Path

import numpy as np

from benchmarks.labelled import ABSENT, labelled
from benchmarks.ranking.typed.library import build, caching_encoder, numbers, unnamed

PAIRS, LEAST_PHOTOS, VISIBLE, CLEAR = 60, 5, 0.005, 0.01
# Which photos are right, given which show each kind, and which surely do not.
WORDINGS = {
    "{} or {}": lambda x, y, no_y: x | y,
    "{} and {}": lambda x, y, no_y: x & y,
    "{} without {}": lambda x, y, no_y: x & no_y,
}


def truth(wording, x, y, least):
    """The photos that are right, and those that may be."""
    rule = WORDINGS[wording]
    return rule(x >= least, y >= least, y == ABSENT), rule(x > ABSENT, y > ABSENT, y < least)


def precision(order, right, may_be):
    hits = right[order[right[order] | ~may_be[order]]]
    return 100 * (np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].sum() / right.sum()


def f1(found, right, may_be):
    return 200 * right[found].sum() / (right[found].sum() + (~may_be[found]).sum() + right.sum())


def pairs_for(wording, areas):
    def is_fit(x, y):
        if "or" in wording:
            return min((x >= CLEAR).sum(), (y >= CLEAR).sum()) >= LEAST_PHOTOS
        together, right = (x >= CLEAR) & (y >= CLEAR), truth(wording, x, y, CLEAR)[0]
        return min(together.sum(), right.sum()) >= LEAST_PHOTOS

    every = (permutations if "without" in wording else combinations)(areas, 2)
    pairs = [pair for pair in every if is_fit(*(areas[kind] for kind in pair))]
    return random.Random(0).sample(pairs, min(PAIRS, len(pairs)))


def logic_rows(photos, areas):
    for wording in WORDINGS:
        pairs, figures = pairs_for(wording, areas), []
        for x, y in pairs:
            query, both = wording.format(x, y), (areas[x], areas[y])
            hits, whole = (photos.search(query, k=None, pixels_only=only) for only in (False, True))
            sure = numbers([hit for hit in hits if hit.confidence >= 0.5])
            ranked = (precision(numbers(h), *truth(wording, *both, VISIBLE)) for h in (whole, hits))
            figures.append([*ranked, f1(sure, *truth(wording, *both, CLEAR))])
        yield f"{len(pairs)} of “{wording.format('X', 'Y')}”", np.mean(figures, axis=0)


def example_rows(photos, areas):
    """The examples are drawn from the first 30 hits for the word, and then count neither way."""
    figures = []
    for kind, area in areas.items():
        first = photos.search(kind, k=30)
        good = [hit for hit in first if area[int(hit.id)] >= CLEAR]
        if (area >= CLEAR).sum() < 2 * LEAST_PHOTOS or len(good) < 3:
            continue
        good = random.Random(0).sample(good, 3)
        right, ids = area >= VISIBLE, [hit.id for hit in good]
        right[numbers(good)] = False
        ways = {
            "One photo as the example": {"like": ids[0]},
            "Three photos": {"like": ids},
            "One hit with its box": {"like": good[0]},
            "Three hits with their boxes": {"like": good},
            "The word alone": {"query": kind},
            "The word and three hits": {"query": kind, "like": good},
        }
        orders = (numbers(photos.search(k=None, **options)) for options in ways.values())
        figures.append([precision(order, right, area > ABSENT) for order in orders])
    return zip(ways, np.mean(figures, axis=0), strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", default="report", choices=("val", "report"))
    arguments = parser.parse_args()
    data = labelled(arguments.data, arguments.part)
    areas = {kind: data.areas([kind]) for kind in sorted({k for b in data.boxes for k in b})}
    vectors, regions = caching_encoder().images_with_regions(data.paths, cache=True)
    with tempfile.TemporaryDirectory() as scratch:
        photos = build(Path(scratch), vectors, regions, unnamed(len(vectors)))
        print("| query | mean average precision, as one phrase | as logic | F1 at 0.5 |")
        print("|---" * 4 + "|")
        for title, figures in logic_rows(photos, areas):
            print(f"| {title} | {' | '.join(f'{each:.1f}' for each in figures)} |", flush=True)
        found = numbers(photos.search("without people", k=None, min_confidence=0.5))
        share = np.mean(areas["person"][found] >= CLEAR)
        print(f"\n“without people” returns {len(found):,} photos, and {share:.1%} show a person.")
        print("\n| search | mean average precision |\n|---|---|")
        for title, figure in example_rows(photos, areas):
            print(f"| {title} | {figure:.1f} |")


if __name__ == "__main__":
    main()
