"""Chen & Zitnick, tables 2 to 4: every pair, in each protocol, T normalised over the test set."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.papers.recall import as_lists, print_gain, print_recall
from benchmarks.papers.runs import CHEN, Runs
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.evaluation.pair_terms import (
    PairTerms,
    combine,
    normalise_over_retrieval_set,
    score_every_pair,
    visual_terms,
)
from mmsearch.evaluation.ranks import Ranks, matrix_ranks
from mmsearch.evaluation.retrieval import PROTOCOLS, protocol_ranks
from mmsearch.method import total
from mmsearch.papers.scorer import PaperScorer
from mmsearch.training.splits import training_splits

WEIGHTS, VALIDATION_PHOTOS = np.logspace(0, 2.5, 11), 1000


def both_errors(scorer: PaperScorer, data: Dataset) -> dict[str, PairTerms]:
    """Every pair with our I, and with the paper's, which has no correction for each photo."""
    vectors, plain = scorer.encoder.cached_images(data.images), copy.copy(scorer)
    pairs = score_every_pair(scorer, data, vectors)
    plain.photo_bias = lambda vectors: (
        -scorer.standardise(vectors).square().sum(1).cpu().numpy() / 2
    )
    visual = total(visual_terms(plain, data))
    return {"I": pairs, "I, plain error": replace(pairs, visual_score=visual)}


def best_weight(pairs: PairTerms, data: Dataset) -> float:
    """By mean recall. The checkpoint's own weight suits its fixed prior, not this T."""
    text = normalise_over_retrieval_set(pairs.log_likelihood)

    def recall(weight: float) -> float:
        table = matrix_ranks(pairs.visual_score + weight * text, data.image_index).table()
        return table[["R@1", "R@5", "R@10"]].to_numpy().mean()

    return max(WEIGHTS, key=recall)


def every_protocol(runs: Runs, scorer: PaperScorer) -> dict[str, Any]:
    data = runs.test
    errors = both_errors(scorer, data)
    rows = {"T": (errors["I"], "T")}
    if scorer.recipe.reconstructs:  # a linear reconstruction is no part of this paper
        validation = training_splits(runs.dataset)[1]
        validation = with_images(validation, np.arange(len(validation.images))[:VALIDATION_PHOTOS])
        for name, held_out in both_errors(scorer, validation).items():
            pairs = errors[name]
            weight = np.full_like(pairs.weight, best_weight(held_out, validation))
            rows |= {f"T+{name}": (replace(pairs, weight=weight), "T+I"), name: (pairs, "I")}

    def ranks(pairs: PairTerms, terms: str, protocol: str) -> Ranks:
        if terms == "I":
            return protocol_ranks(pairs.visual_score, data, protocol)
        joined = protocol == "concatenated"
        scores = combine(
            pairs, data.image_index, terms=terms, prior="retrieval_set", concatenated=joined
        )
        if joined:
            return matrix_ranks(scores, np.arange(len(scores)))
        return protocol_ranks(scores, data, protocol)

    return {p: {name: as_lists(ranks(*row, p)) for name, row in rows.items()} for p in PROTOCOLS}


def main() -> None:
    runs = Runs.from_command_line(__doc__, CHEN)
    data = runs.test
    results = {n: runs.kept(n, "protocols", partial(every_protocol, runs)) for n in runs.names}
    for protocol in PROTOCOLS:
        rows = {
            f"{name}, {terms}": ranks
            for name, result in results.items()
            for terms, ranks in result[protocol].items()
        }
        print_recall(f"protocol {protocol}", rows)
        print()
        print_gain(rows, "visual-memory, T", "rnn-if, T", data.image_index)
        for both in ("T+I", "T+I, plain error"):
            print_gain(rows, f"visual-memory, {both}", "visual-memory, T", data.image_index)


if __name__ == "__main__":
    main()
