"""What int8 costs in accuracy: python -m benchmarks.ranking.precision DATA_FOLDER

Features are cached for each precision. For recall with everything in fp32, run `ranking.retrieval`
with MMSEARCH_PRECISION=fp32.
"""

import argparse
import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import mmsearch
from benchmarks.ranking.retrieval import SETS
from benchmarks.unusual_images import unusual_images
from mmsearch.encoders.siglip import Siglip
from mmsearch.evaluation.retrieval import query_ranks
from mmsearch.models.default.vocabulary import as_query
from mmsearch.models.model import scorer_of
from mmsearch.ranking.rerank import Plan

DATA_SETS = ("coco-val", "flickr8k-test")
FP32, INT8 = (Siglip(torch.device("cpu"), precision) for precision in ("fp32", "int8"))


class HalfInFp32(Siglip):
    """Queries in int8, on a collection of which every other photo was added in fp32."""

    def cached_images(self, paths: Sequence[Path]) -> np.ndarray:
        vectors = INT8.cached_images(paths)
        vectors[::2] = FP32.cached_images(paths[::2])
        return vectors


def print_cosines(name: str, ours: np.ndarray, exact: np.ndarray) -> None:
    cosines = (ours * exact).sum(1)
    print(f"| {name} | {len(cosines):,} | {cosines.mean():.4f} | {cosines.min():.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    sets = {name: SETS[name](folder) for name in DATA_SETS}

    print("| int8 against fp32 | items | mean cosine | least |\n|---|---|---|---|")
    photos = [path for data in sets.values() for path in data.images[::2]]
    print_cosines("photos", INT8.cached_images(photos), FP32.cached_images(photos))
    for name, images in unusual_images(10).items():
        print_cosines(name, INT8.encode_images(images), FP32.encode_images(images))
    texts = [as_query(sentence) for data in sets.values() for sentence in data.sentences[::40]]
    print_cosines("captions", INT8.cached_sentences(texts), FP32.cached_sentences(texts))

    print(f"\n| R@1, to photo / to sentence | {' | '.join(sets)} |\n|---|---|---|")
    scorer = copy.copy(scorer_of(mmsearch.load_model(device="cpu")))
    half = HalfInFp32(torch.device("cpu"), "int8")
    for name, scorer.encoder in {"int8": INT8, "half in fp32": half}.items():
        tables = [query_ranks(Plan(scorer), data).table()["R@1"] for data in sets.values()]
        cells = [" / ".join(f"{recall:.1f}" for recall in table) for table in tables]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
