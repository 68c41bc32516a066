"""The shipped model's captions: python -m benchmarks.ranking.captions DATA_FOLDER"""

import argparse
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.retrieval import SETS
from mmsearch.datasets.dataset import Dataset, sentences_by_image, with_images
from mmsearch.evaluation.caption_metrics import cider
from mmsearch.models.default.scorer import BEAM_SIZE
from mmsearch.models.model import scorer_of


def print_deep(data: Dataset, count: int) -> None:
    """Both models, on a seeded sample."""
    model, chosen = mmsearch.load_model(), np.random.default_rng(0).permutation(len(data.images))
    sample = with_images(data, np.sort(chosen[:count]))
    print(f"| effort, on {count} photos | CIDEr | words a caption |\n|---|---|---|")
    for effort in ("standard", "deep"):
        captions = model.caption(sample.images, effort=effort)
        words = np.mean([len(caption.split()) for caption in captions])
        print(f"| `{effort}` | {cider(captions, sentences_by_image(sample)):.1f} | {words:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["coco-val", "flickr8k-test"])
    parser.add_argument("--deep", type=int, metavar="PHOTOS", help="compare the efforts instead")
    arguments = parser.parse_args()
    if arguments.deep:
        print_deep(SETS[arguments.sets[0]](arguments.data), arguments.deep)
        return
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
