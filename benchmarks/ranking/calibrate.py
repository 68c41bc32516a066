"""Fit the shipped model's confidence again: python -m benchmarks.ranking.calibrate DATA_FOLDER

It is the last step of `train("default", ...)` by itself, and rewrites only config.json.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import mmsearch
from mmsearch.models.checkpoint import CONFIG, SHIPPED, replace_file
from mmsearch.models.model import scorer_of
from mmsearch.training.default.confidence import fit_confidence
from mmsearch.training.default.material import read_text_only
from mmsearch.training.default.things import CORPUS_LEAST, find_things


def main(folder: Path) -> None:
    scorer = scorer_of(mmsearch.load_model())
    corpus = list(mmsearch.load_dataset(folder / "coco", split="train").sentences)
    corpus += [caption for group in read_text_only(folder / "coco") for caption in group]
    validation = [mmsearch.load_dataset(folder / n, split="val") for n in ("coco", "flickr8k")]
    fit_confidence(scorer, validation, find_things(corpus, least=CORPUS_LEAST), seed=0)
    config = json.loads((SHIPPED / CONFIG).read_bytes()) | {"fusion": asdict(scorer.fusion)}
    replace_file(SHIPPED / CONFIG, json.dumps(config).encode() + b"\n")
    print(json.dumps(scorer.fusion.calibration, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
