"""Chen & Zitnick, tables 2 to 4: every pair, in each protocol, T normalised over the test set."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.papers.recall import print_gain, print_recall
from benchmarks.papers.runs import CHEN, Runs
from mmsearch.evaluation.pair_terms import PairTerms, combine, score_every_pair, visual_scores
from mmsearch.evaluation.ranks import Ranks, matrix_ranks
from mmsearch.evaluation.retrieval import PROTOCOLS, protocol_ranks
from mmsearch.models.papers.scorer import PaperScorer
from mmsearch.training.calibration import fit_text_weight
from mmsearch.training.train import training_splits


def with_plain_error(runs: Runs, scorer: PaperScorer, pairs: PairTerms) -> PairTerms:
    """I as the paper has it, without our correction for each photo, and T's weight to suit."""
    plain, data = copy.copy(scorer), runs.test
    plain.photo_bias = lambda vectors: (
        -scorer.standardise(vectors).square().sum(1).cpu().numpy() / 2
    )
    weight = fit_text_weight(plain, training_splits(runs.dataset)[1])
    visual = visual_scores(plain, data, scorer.encoder.cached_images(data.images))
    return replace(pairs, visual_score=visual, weight=np.full_like(visual, weight))


def every_protocol(runs: Runs, scorer: PaperScorer) -> dict[str, Any]:
    data = runs.test
    pairs = score_every_pair(scorer, data, scorer.encoder.cached_images(data.images))
    rows = {"T": (pairs, "T")}
    if scorer.head is None:  # the visual memory; a fitted head is no part of this paper
        plain = with_plain_error(runs, scorer, pairs)
        rows |= {"T+I": (pairs, "T+I"), "T+I, plain error": (plain, "T+I")}
        rows |= {"I": (pairs, "I"), "I, plain error": (plain, "I")}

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

    return {p: {name: vars(ranks(*row, p)) for name, row in rows.items()} for p in PROTOCOLS}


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
