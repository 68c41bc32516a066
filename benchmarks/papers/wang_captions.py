"""Wang et al., table 1 and figure 9, with both rules for choosing between the directions."""

from functools import partial

import numpy as np
import torch

from benchmarks.papers.runs import WANG, Runs, print_table
from mmsearch.datasets.dataset import sentences_by_image
from mmsearch.evaluation.caption_metrics import CaptionMetrics
from mmsearch.evaluation.captions import novel_share, perplexity
from mmsearch.papers.networks.bi_lstm import BiLstm
from mmsearch.papers.networks.generation import CHOICES, choose_direction, lstm_beams
from mmsearch.papers.scorer import PaperScorer


@torch.inference_mode()
def measure(runs: Runs, metrics: CaptionMetrics, scorer: PaperScorer) -> dict[str, dict]:
    data, network = runs.test, scorer.network
    assert isinstance(network, BiLstm)
    vectors, size = scorer.encoder.cached_images(data.images), scorer.usage.beam_size or 1
    batches = scorer.standardise(vectors).split(100)
    beams = {
        direction: [beam for v in batches for beam in lstm_beams(network, v, direction, size)]
        for direction in network.directions
    }
    written = {direction: [beam.words for beam in each] for direction, each in beams.items()}
    if len(beams) > 1:
        written |= {f"choice={c}": choose_direction(list(beams.values()), c) for c in CHOICES}
    rows = {}
    for name, sentences in written.items():
        captions = list(map(scorer.vocabulary.decode, sentences))
        rows[name] = metrics(captions, sentences_by_image(data)) | {
            "words": float(np.mean(list(map(len, sentences)))),
            "novel": novel_share(captions, runs.training.sentences),
        }
    for direction in beams:
        rows[direction]["perplexity"] = perplexity(scorer, data, vectors, direction)
    return rows


def main() -> None:
    runs, metrics = Runs.from_command_line(__doc__, WANG), CaptionMetrics()
    rows = runs.kept_rows("captions", partial(measure, runs, metrics))
    print_table("model", rows)


if __name__ == "__main__":
    main()
