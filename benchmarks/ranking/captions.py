"""The shipped model's captions: python -m benchmarks.ranking.captions DATA_FOLDER"""

import argparse
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.retrieval import SETS
from mmsearch.datasets.dataset import sentences_by_image
from mmsearch.evaluation.caption_metrics import cider
from mmsearch.models.default.scorer import BEAM_SIZE
from mmsearch.models.model import scorer_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["coco-val", "flickr8k-test"])
    arguments = parser.parse_args()
    folder, scorer = arguments.data, scorer_of(mmsearch.load_model())
    print(
        "| data | CIDEr, chosen by T+I | chosen by T alone | words a caption |\n" + "|---" * 4 + "|"
    )
    for name in arguments.sets:
        data = SETS[name](folder)
        vectors = scorer.encoder.cached_images(data.images)
        drafts = scorer.drafts(vectors, BEAM_SIZE, "both", cache=True)
        ours, plain = (
            [d.best(w) for d in drafts] for w in (scorer.fusion.caption_visual_weight, 0)
        )
        scores = [f"{cider(each, sentences_by_image(data)):.1f}" for each in (ours, plain)]
        words = np.mean([len(caption.split()) for caption in ours])
        print(f"| {name} | {' | '.join(scores)} | {words:.1f} |", flush=True)


if __name__ == "__main__":
    main()
