"""Chen & Zitnick, table 1. For its PASCAL columns, give COCO and --test-on PASCAL's folder."""

from functools import partial

from benchmarks.papers.runs import CHEN, Runs, print_table
from mmsearch.datasets.dataset import sentences_by_image
from mmsearch.evaluation.caption_metrics import CaptionMetrics
from mmsearch.evaluation.captions import human_agreement, novel_share, perplexity
from mmsearch.papers.scorer import PaperScorer

GENERATIONS = {"sampled": None, "3 beams": 3}  # the paper samples


def measure(runs: Runs, metrics: CaptionMetrics, scorer: PaperScorer) -> dict[str, dict]:
    vectors, rows = scorer.encoder.cached_images(runs.test.images), {}
    for how, beam_size in GENERATIONS.items():
        captions = scorer.caption(vectors, beam_size=beam_size, direction="both")
        rows[how] = metrics(captions, sentences_by_image(runs.test))
        rows[how]["novel"] = novel_share(captions, runs.training.sentences)
    rows["sampled"]["perplexity"] = perplexity(scorer, runs.test, vectors)
    return rows


def main() -> None:
    runs, metrics = Runs.from_command_line(__doc__, CHEN), CaptionMetrics()
    rows = runs.kept_rows("captions", partial(measure, runs, metrics))
    rows["human"] = human_agreement(metrics, sentences_by_image(runs.test))
    print_table("model", rows, decimals=2)


if __name__ == "__main__":
    main()
