"""What fine-tuning gains on aerial photos, and what it costs on everyday ones.

python -m benchmarks.ranking.fine_tuning DATA_FOLDER [--validate] [--no-coco]

A seeded 200 of RSICD's 300 photos train, and the other 100 test. With --validate, 130 of the 200
train and 70 test, which is how the constants were chosen, with an eye on coco/val.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mmsearch
from benchmarks.stopwatch import cpu_name
from mmsearch.datasets.dataset import Dataset, sentences_by_image, with_images
from mmsearch.evaluation.caption_metrics import cider
from mmsearch.models.default.scorer import BEAM_SIZE
from mmsearch.models.model import scorer_of

RECALLS = ["R@1", "R@5", "R@10"]


def table_of(data: Dataset) -> pd.DataFrame:
    images = [data.images[number] for number in data.image_index]
    return pd.DataFrame({"image": images, "caption": data.sentences})


def caption_quality(model: mmsearch.Model, data: Dataset) -> float:
    scorer = scorer_of(model)
    vectors = scorer.encoder.cached_images(data.images)
    drafts = scorer.drafts(vectors, BEAM_SIZE, "both", cache=True)
    captions = [each.best(scorer.fusion.caption_visual_weight) for each in drafts]
    return cider(captions, sentences_by_image(data))


def mean_confidence(model: mmsearch.Model, data: Dataset, queries: int = 100) -> float:
    """Of the first hit, for captions whose photo is in the collection."""
    vectors = scorer_of(model).encoder.cached_images(data.images)
    sentences = data.sentences[:: len(data.sentences) // queries][:queries]
    with (
        tempfile.TemporaryDirectory() as folder,
        mmsearch.Collection(folder, model=model) as photos,
    ):
        photos.add_vectors(vectors, ids=[path.name for path in data.images])
        return float(np.mean([hits[0].confidence for hits in photos.search_many(sentences, k=1)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--no-coco", action="store_true")
    given = parser.parse_args()
    aerial = mmsearch.load_dataset(given.data / "rsicd")
    training, test = np.split(np.random.default_rng(0).permutation(len(aerial.images)), [200])
    if given.validate:
        test, training = np.split(np.random.default_rng(1).permutation(training), [70])
    held_out = with_images(aerial, test)
    whole, few = (table_of(with_images(aerial, part)) for part in (training, training[:30]))
    runs = {f"{len(training)} photos": whole, "30 photos": few}
    runs |= {
        f"{name}, one caption each": rows.drop_duplicates("image") for name, rows in runs.items()
    }

    shipped = mmsearch.load_model()
    models = {"shipped": shipped}
    print(f"On {cpu_name()}, in {scorer_of(shipped).encoder.precision}\n")
    print("| trained on | mean recall to photo | to sentence | both | core-seconds |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ["shipped", *runs]:
            start = time.process_time()
            if name in runs:
                models[name] = mmsearch.train(shipped, runs[name], out=Path(folder, name))
            seconds = time.process_time() - start
            recall = mmsearch.evaluate(models[name], held_out)[RECALLS].mean(axis=1)
            cells = " | ".join(f"{each:.1f}" for each in (*recall, recall.mean()))
            print(f"| {name} | {cells} | {seconds:.0f} |", flush=True)

        sets = {"rsicd": held_out}
        if not given.no_coco:
            sets["coco/val"] = mmsearch.load_dataset(given.data / "coco", split="val")
        print("\n| data | model | R@1 to photo | to sentence | CIDEr | confidence |")
        print("|---" * 6 + "|")
        for title, data in sets.items():
            for name, model in list(models.items())[:2]:
                figures = (*mmsearch.evaluate(model, data)["R@1"], caption_quality(model, data))
                cells = " | ".join(f"{each:.1f}" for each in figures)
                confidence = mean_confidence(model, data)
                print(f"| {title} | {name} | {cells} | {confidence:.2f} |", flush=True)


if __name__ == "__main__":
    main()
