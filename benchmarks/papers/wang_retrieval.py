"""Wang et al., table 2. The first bi-lstm rows score every pair; the others rerank a shortlist."""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.papers.recall import as_lists, print_gain, print_recall
from benchmarks.papers.runs import WANG, Runs
from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.pair_terms import (
    PairTerms,
    combine,
    normalise_over_retrieval_set,
    score_every_pair,
    tie_twins,
    visual_terms,
)
from mmsearch.evaluation.ranks import Ranks, matrix_ranks
from mmsearch.method import total
from mmsearch.models.scorer import Direction, Pairs
from mmsearch.papers.scorer import PaperScorer

SHORTLIST = 16


def one_direction(runs: Runs, direction: Direction) -> tuple[PairTerms, float]:
    """Every pair's terms, kept on disk, and the CPU seconds that they took."""
    scorer, path = runs.scorer("bi-lstm"), runs.result_file("bi-lstm", direction, ".npz")
    if not path.exists():
        vectors, started = scorer.encoder.cached_images(runs.test.images), time.process_time()
        terms = score_every_pair(scorer, runs.test, vectors, direction)
        np.savez(path, seconds=time.process_time() - started, **vars(terms))
    stored = dict(np.load(path))
    seconds = float(stored.pop("seconds"))
    return PairTerms(**stored), seconds


def every_pair(runs: Runs) -> tuple[dict[str, Any], float]:
    """Ranks by each way of scoring, and the pairs scored in a second."""
    data = runs.test
    (forward, backward), seconds = zip(
        *(one_direction(runs, d) for d in ("forward", "backward")), strict=True
    )
    both = PairTerms(**{k: (v + getattr(backward, k)) / 2 for k, v in vars(forward).items()})
    ranked = partial(combine, image_index=data.image_index, concatenated=False)
    matrices = {
        "T": ranked(both, terms="T", prior="retrieval_set"),
        "T, forward half": ranked(forward, terms="T", prior="retrieval_set"),
        "T, backward half": ranked(backward, terms="T", prior="retrieval_set"),
        "T, fixed prior": both.text_score,
        "raw likelihood": both.log_likelihood,
        "I": both.visual_score,
        "T+I, fixed prior": ranked(both, terms="T+I", prior="fixed"),
    }
    ranks = {
        name: as_lists(matrix_ranks(each, data.image_index)) for name, each in matrices.items()
    }
    return ranks, both.weight.size / sum(seconds)


def shortlisted(data: Dataset, scorer: PaperScorer) -> dict[str, Any]:
    """T orders each query's first by I. It is normalised over the photos that were scored."""
    vectors = scorer.encoder.cached_images(data.images)
    visual = total(visual_terms(scorer, data))
    to_photo = visual >= np.sort(visual, 0)[-SHORTLIST:][:1]
    to_sentence = visual >= np.sort(visual, 1)[:, -SHORTLIST:][:, :1]
    scored, likelihood = np.nonzero(to_photo | to_sentence), np.full_like(visual, -np.inf)
    likelihood[scored] = scorer.likelihoods(Pairs(vectors, data.sentences, *scored)).log_likelihood
    text = normalise_over_retrieval_set(likelihood)
    behind = visual - visual.max() + text[scored].min() - 1
    photos, sentences = (
        matrix_ranks(tie_twins(np.where(first, text, behind), data, vectors), data.image_index)
        for first in (to_photo, to_sentence)
    )
    return as_lists(Ranks(photos.text_to_image, sentences.image_to_text))


def main() -> None:
    runs = Runs.from_command_line(__doc__, WANG)
    data, rows = runs.test, {}
    if "bi-lstm" in runs.names:
        by_score, pairs_a_second = every_pair(runs)
        rows = {f"bi-lstm, {name}": ranks for name, ranks in by_score.items()}
        print_recall("every pair", rows)
        print(f"\n{pairs_a_second:,.0f} pairs a second of CPU time, in both directions")
        print_gain(rows, "bi-lstm, T", "bi-lstm, T, forward half", data.image_index)
    rows = {name: runs.kept(name, "shortlist", partial(shortlisted, data)) for name in runs.names}
    print_recall(f"T orders the first {SHORTLIST} by I", rows)
    print()
    for other in ("one-direction", "bi-s-lstm", "bi-f-lstm"):
        print_gain(rows, "bi-lstm-short", other, data.image_index)


if __name__ == "__main__":
    main()
