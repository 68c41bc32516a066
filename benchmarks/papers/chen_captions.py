"""Chen & Zitnick, table 1. For its PASCAL columns, give COCO and --test-on PASCAL's folder."""

from functools import partial

from benchmarks.papers.runs import CHEN, Runs, print_table
from mmsearch.datasets.dataset import sentences_by_image
from mmsearch.evaluation.caption_metrics import CaptionMetrics
from mmsearch.evaluation.captions import human_agreement, novel_share, perplexity
from mmsearch.models.papers.scorer import PaperScorer


def measure(runs: Runs, metrics: CaptionMetrics, scorer: PaperScorer) -> dict[str, float]:
    vectors = scorer.encoder.cached_images(runs.test.images)
    captions = scorer.caption(vectors, beam_size=None, direction="both")
    return {
        "perplexity": perplexity(scorer, runs.test, vectors),
        **metrics(captions, sentences_by_image(runs.test)),
        "novel": novel_share(captions, runs.training.sentences),
    }


def main() -> None:
    runs, metrics = Runs.from_command_line(__doc__, CHEN), CaptionMetrics()
    rows = {
        name: runs.kept(name, "captions", partial(measure, runs, metrics)) for name in runs.names
    }
    rows["human"] = human_agreement(metrics, sentences_by_image(runs.test))
    print_table("model", rows, decimals=2)


if __name__ == "__main__":
    main()
