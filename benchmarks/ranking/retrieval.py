"""Ranking quality: python -m benchmarks.ranking.retrieval DATA_FOLDER [--sets SET ...] [--deep]

Every row ranks through the code that `search` uses. Features and deep scores are cached.
"""

import argparse
import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.ranking.deep_sample import QUERIES, DeepSample
from benchmarks.ranking.gain import gain
from benchmarks.ranking.german import in_german
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.evaluation.ranks import Queries, Ranks
from mmsearch.evaluation.retrieval import query_ranks
from mmsearch.models.captioner import DEFAULT_CAPTIONER
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.model import scorer_of
from mmsearch.ranking.deep import CaptionerStage
from mmsearch.ranking.rerank import Plan

SETS: dict[str, Callable[[Path], Dataset]] = {
    "coco-val": lambda data: mmsearch.load_dataset(data / "coco", split="val"),
    "flickr8k-test": lambda data: mmsearch.load_dataset(data / "flickr8k", split="test"),
    "rsicd": lambda data: mmsearch.load_dataset(data / "rsicd"),
    "german-test": lambda data: in_german(data, "test"),
}
T_ALONE_DEPTH = 16


def print_row(name: str, ranks: Ranks, cosine: Ranks, data: Dataset, queries: Queries) -> None:
    cells = [name]
    for way, asked, photos in [
        ("text_to_image", queries.sentences, data.image_index[queries.sentences]),
        ("image_to_text", queries.images, queries.images),
    ]:
        r1, r5, r10, median, mean = ranks.table().loc[way]
        over = gain(getattr(ranks, way), getattr(cosine, way)[asked], photos)
        cells += [f"{r1:.1f} / {r5:.1f} / {r10:.1f}", f"{median:.0f} / {mean:.2f}"]
        cells.append("" if ranks is cosine else over)
    print("|", " | ".join(cells), "|", flush=True)


def variants(scorer: DefaultScorer) -> dict[str, tuple[Plan, str]]:
    unbiased = copy.copy(scorer)
    unbiased.fusion = replace(scorer.fusion, photo_bias=0.0, sentence_bias=0.0)
    uncorrected = copy.copy(scorer)
    uncorrected.correction = lambda vectors: vectors
    return {
        "`fast`: I": (Plan(scorer, "fast"), "I"),
        "`standard`: T+I": (Plan(scorer), "T+I"),
        "T+I without the biases": (Plan(unbiased), "T+I"),
        "T+I without the correction": (Plan(uncorrected), "T+I"),
        f"T alone, on I's first {T_ALONE_DEPTH}": (Plan(scorer, rerank=T_ALONE_DEPTH), "T"),
    }


def print_table(name: str, data: Dataset, scorer: DefaultScorer, *, deep: int | None) -> None:
    print(f"\n### {name}: {len(data.images):,} photos, {len(data.sentences):,} sentences\n")
    columns = "R@1 / 5 / 10 | Med / Mean r | gain in R@1"
    print(f"| ranking | to photo: {columns} | to sentence: {columns} |\n" + "|---" * 7 + "|")
    every = Queries.every(len(data.images), len(data.sentences))
    cosine = query_ranks(Plan(scorer), data, terms="cosine")
    print_row("plain cosine", cosine, cosine, data, every)
    for label, (plan, terms) in variants(scorer).items():
        print_row(label, query_ranks(plan, data, terms=terms), cosine, data, every)
    if deep:
        sample = DeepSample(scorer, data, deep)
        rows = {
            "plain cosine": query_ranks(Plan(scorer), data, terms="cosine", queries=sample.queries)
        }
        rows["`standard`"] = query_ranks(Plan(scorer), data, queries=sample.queries)
        with patch.object(CaptionerStage, "depth", return_value=0):
            rows["with the large encoder"] = sample.ranks()
        rows["`deep`: with the captioner too"] = sample.ranks()
        for label, ranks in rows.items():
            print_row(f"{label}, on the sample", ranks, cosine, data, sample.queries)


def print_t_alone(data: Dataset, model: mmsearch.Model) -> None:
    hundred = with_images(
        data, np.sort(np.random.default_rng(0).permutation(len(data.images))[:100])
    )
    print("\n| T alone, among 100 photos of coco-val | R@1 to photo |\n|---|---|")
    for direction in ("both", "forward", "backward"):
        table = mmsearch.evaluate(model, hundred, terms="T", direction=direction)
        print(f"| {direction} | {table.loc['text_to_image', 'R@1']:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--deep", type=int, nargs="?", const=QUERIES, help="on so many queries")
    parser.add_argument("--model", help="a checkpoint of the default recipe")
    parser.add_argument("--captioner", default=DEFAULT_CAPTIONER)
    arguments = parser.parse_args()
    model = mmsearch.load_model(arguments.model, captioner=arguments.captioner)
    print(model.id)
    for name in arguments.sets:
        print_table(name, SETS[name](arguments.data), scorer_of(model), deep=arguments.deep)
    if "coco-val" in arguments.sets:
        print_t_alone(SETS["coco-val"](arguments.data), model)


if __name__ == "__main__":
    main()
