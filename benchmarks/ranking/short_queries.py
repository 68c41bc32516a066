"""Queries of one or two words, and confidence.

python -m benchmarks.ranking.short_queries DATA_FOLDER

mmsearch/training/default/things.py says where the queries and their labels come from.
"""

import argparse
from pathlib import Path

import numpy as np

import mmsearch
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.model import scorer_of
from mmsearch.ranking.ranking import shortlist
from mmsearch.ranking.rerank import Plan, rerank_photos
from mmsearch.training.default.material import read_text_only
from mmsearch.training.default.things import (
    CORPUS_LEAST,
    find_things,
    is_held_out,
    presence,
    sentence_presence,
)


def average_precision(order: np.ndarray, shows: np.ndarray, may_show: np.ndarray) -> float:
    """A photo that only one caption speaks for counts neither way."""
    relevant = shows[order[(shows | ~may_show)[order]]]
    return float(np.mean(np.cumsum(relevant)[relevant] / (1 + np.flatnonzero(relevant))))


def print_precision(scorer: DefaultScorer, data: Dataset) -> None:
    things = find_things(data.sentences, least=3)
    things = list(np.array(things)[presence(data, things)[0].any(0)])
    vectors, ids = scorer.encoder.cached_images(data.images), np.arange(len(data.images))
    cosines = scorer.encoder.cached_sentences(things) @ vectors.T
    visual = scorer.visual_scores(vectors, scorer.reconstruct(things, cache=True)).T
    fast = [shortlist(ids, scores) for scores in visual]
    rankings = {
        "plain cosine": [shortlist(ids, scores) for scores in cosines],
        "`fast`": fast,
        "`standard`": rerank_photos(Plan(scorer), things, fast, vectors.__getitem__, list),
    }
    shows, may_show = presence(data, things)
    print(f"| {len(things)} queries on coco-val | mean average precision |\n|---|---|")
    for name, each in rankings.items():
        values = map(average_precision, (ranking.ids for ranking in each), shows.T, may_show.T)
        print(f"| {name} | {100 * np.mean(list(values)):.1f} |")


def print_confidence(scorer: DefaultScorer, name: str, data: Dataset, things: list[str]) -> None:
    vectors = scorer.encoder.cached_images(data.images)
    chosen = np.random.default_rng(1).permutation(len(data.sentences))[:300]
    kinds = {
        "one or two words": (things, *presence(data, things)),
        "captions": ([data.sentences[n] for n in chosen], *sentence_presence(data, chosen)),
    }
    for kind, (queries, shows, may_show) in kinds.items():
        scores = scorer.visual_scores(vectors, scorer.reconstruct(queries, cache=True))
        present, absent = shows.any(0), ~may_show.any(0)
        best = without = scores.max(0)
        if kind == "captions":  # each is made absent by taking away the photos that may show it
            absent, without = present, np.where(may_show, -1, scores).max(0)
        answers = [
            np.array([scorer.confidence(q, s[None], len(vectors))[0] >= 0.5 for q, s in pairs])
            for pairs in (zip(queries, top, strict=True) for top in (without, best))
        ]
        print(
            f"| {name} | {kind} | {100 * np.mean(~answers[0][absent]):.0f}% of {absent.sum()} "
            f"| {100 * np.mean(answers[1][present]):.0f}% of {present.sum()} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="a checkpoint of the default recipe")
    parser.add_argument("--small", action="store_true", help="leave out the 5,000 photos")
    arguments = parser.parse_args()
    folder, scorer = arguments.data, scorer_of(mmsearch.load_model(arguments.model))
    coco = mmsearch.load_dataset(folder / "coco", split="val")
    print_precision(scorer, coco)
    corpus = [caption for group in read_text_only(folder / "coco") for caption in group]
    things = list(filter(is_held_out, find_things(corpus, least=CORPUS_LEAST)))
    print("\n| library | queries | absent: nothing returned | present: something returned |")
    print("|---" * 4 + "|")
    print_confidence(scorer, "coco-val, 602 photos", coco, things)
    if not arguments.small:
        flickr = mmsearch.load_dataset(folder / "flickr8k", split="train")
        large = with_images(flickr, np.arange(5000))
        print_confidence(scorer, "Flickr8k train, 5,000 photos", large, things)


if __name__ == "__main__":
    main()
