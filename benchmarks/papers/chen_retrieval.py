"""Chen & Zitnick, tables 2 to 4: every pair, in each protocol, T normalised over the test set."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.papers.recall import print_gain, print_recall
from benchmarks.papers.runs import CHEN, Runs
from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.pair_terms import combine, score_every_pair
from mmsearch.evaluation.ranks import matrix_ranks
from mmsearch.evaluation.retrieval import PROTOCOLS, protocol_ranks
from mmsearch.models.papers.scorer import PaperScorer


def every_protocol(data: Dataset, scorer: PaperScorer) -> dict[str, Any]:
    pairs = score_every_pair(scorer, data, scorer.encoder.cached_images(data.images))
    has_memory, results = scorer.head is None, {}  # a fitted head is no part of this paper
    for protocol in PROTOCOLS:
        joined, rows = protocol == "concatenated", {}
        for terms in ("T", "T+I") if has_memory else ("T",):
            scores = combine(
                pairs, data.image_index, terms=terms, prior="retrieval_set", concatenated=joined
            )
            if joined:
                rows[terms] = vars(matrix_ranks(scores, np.arange(len(scores))))
            else:
                rows[terms] = vars(protocol_ranks(scores, data, protocol))
        if has_memory:
            rows["I"] = vars(protocol_ranks(pairs.visual_score, data, protocol))
        results[protocol] = rows
    return results


def main() -> None:
    runs = Runs.from_command_line(__doc__, CHEN)
    data = runs.test
    results = {n: runs.kept(n, "protocols", partial(every_protocol, data)) for n in runs.names}
    for protocol in PROTOCOLS:
        rows = {
            f"{name}, {terms}": ranks
            for name, result in results.items()
            for terms, ranks in result[protocol].items()
        }
        print_recall(f"protocol {protocol}", rows)
        print()
        print_gain(rows, "visual-memory, T", "rnn-if, T", data.image_index)
        print_gain(rows, "visual-memory, T+I", "visual-memory, T", data.image_index)


if __name__ == "__main__":
    main()
