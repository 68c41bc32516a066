"""The constants of effort="deep": python -m benchmarks.ranking.tune_deep DATA_FOLDER

On coco/val, each constant in turn takes several values while the others stay. Cells are R@1 to
photo / to sentence. The models' work is cached.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.ranking.deep_sample import QUERIES, DeepSample
from benchmarks.ranking.retrieval import SETS
from mmsearch.models import large_encoder
from mmsearch.models.model import scorer_of
from mmsearch.ranking import deep

TRIED = {
    "large": [
        (deep, "LARGE_WEIGHT", (0, 0.3, 0.5, 0.7, 1)),
        (deep, "LARGE_MARGIN", (0.01, 0.015, 0.02, 0.025)),
        (large_encoder, "PHOTO_BIAS", (0, 0.2, 0.4, 0.6)),
        (large_encoder, "SENTENCE_BIAS", (0, 0.2, 0.4, 0.6)),
    ],
    "captioner": [
        (deep, "WEIGHT", (0, 0.0005, 0.001, 0.0015, 0.002)),
        (deep, "PRIOR_POWER", (0.5, 0.7, 0.85, 1)),
        (deep, "MARGIN", (0.005, 0.01)),
    ],
}


def print_centres(sample: DeepSample, stage: str) -> None:
    """What makes a term zero for a typical close candidate."""
    leads, real = [], deep.LargeStage.score

    def score(*arguments):
        leads.extend((scores := real(*arguments)).term / deep.LARGE_WEIGHT + deep.TYPICAL_LEAD)
        return scores

    with (
        patch.object(deep.LargeStage, "score", score),
        patch.object(deep, "text_scores", wraps=deep.text_scores) as texts,
    ):
        sample.ranks()
    print(f"TYPICAL_LEAD: {np.mean(leads):.4f}")
    if stage == "captioner":
        seen, prior = map(np.concatenate, zip(*(c.args for c in texts.call_args_list), strict=True))
        print(f"TYPICAL_GAIN: {np.nanmean(seen - deep.PRIOR_POWER * prior):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("stage", choices=TRIED, help="the large encoder is tuned first, and alone")
    parser.add_argument("--queries", type=int, default=QUERIES, help="in each direction")
    arguments = parser.parse_args()
    data = SETS["coco-val"](arguments.data)
    sample = DeepSample(scorer_of(mmsearch.load_model()), data, arguments.queries)
    if arguments.stage == "large":
        patch.object(deep.CaptionerStage, "depth", return_value=0).start()
    print_centres(sample, arguments.stage)
    for module, name, values in TRIED[arguments.stage]:
        for value in values:
            with patch.object(module, name, value):
                recall = sample.ranks().table()["R@1"]
            print(f"| {name} | {value} | {' / '.join(f'{r:.1f}' for r in recall)} |", flush=True)


if __name__ == "__main__":
    main()
