"""The constants of ranking/deep.py: python -m benchmarks.ranking.tune_deep DATA_FOLDER

It scores the close candidates of coco/val's queries once, and fits the weights on them.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mmsearch
from benchmarks.ranking.deep_sample import DeepSample
from benchmarks.ranking.retrieval import SETS
from mmsearch.models.model import scorer_of
from mmsearch.ranking import deep

WEIGHTS, PRIOR_POWERS = (0.001, 0.002, 0.003, 0.005), (0.7, 0.85, 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = SETS["coco-val"](parser.parse_args().data)
    sample = DeepSample(scorer_of(mmsearch.load_model()), data)
    with patch.object(deep, "text_scores", wraps=deep.text_scores) as seen:
        sample.ranks()
    likelihood, prior = seen.call_args_list[0].args
    print("| prior's power | typical gain | " + " | ".join(f"weight {w}" for w in WEIGHTS) + " |")
    print("|---" * (2 + len(WEIGHTS)) + "|")
    for power in PRIOR_POWERS:
        typical, cells = float(np.nanmean(likelihood - power * prior)), []
        for weight in WEIGHTS:
            with patch.multiple(deep, WEIGHT=weight, PRIOR_POWER=power, TYPICAL_GAIN=typical):
                recall = sample.ranks().table()["R@1"]
            cells.append(" / ".join(f"{value:.1f}" for value in recall))
        print(f"| {power} | {typical:.2f} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
