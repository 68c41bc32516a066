"""Are derived vectors as hard to index as real ones?

python -m benchmarks.scale.realism DATA_FOLDER

Equally many of each kind go into a plain FAISS index, and real captions search them.
"""

import sys
from pathlib import Path

import faiss
import numpy as np
import torch

from benchmarks.scale.derived_collections import recall
from benchmarks.scale.derived_vectors import derive, real_captions, real_vectors
from mmsearch.encoders.loading import load_encoder

INDEXES = {"IVF64,Flat": 8, "PQ384x4fs": None}  # and the lists that are probed


def describe(vectors: np.ndarray, queries: np.ndarray) -> list[str]:
    neighbours = np.partition(vectors[:1000] @ vectors.T, -2)[:, -2]
    scores = queries @ vectors.T
    exact = np.argsort(-scores)[:, :10]
    figures = [f"{neighbours.mean():.3f}", f"{scores.max(axis=1).mean():.3f}"]
    centred = vectors - vectors.mean(axis=0)
    for factory, probes in INDEXES.items():
        index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
        index.train(np.random.default_rng(0).permutation(centred)[:4000])
        index.add(centred)
        if probes:
            index.nprobe = probes
        figures.append(f"{recall(index.search(queries, 10)[1], exact):.1%}")
    return figures


def main(data: Path) -> None:
    real = np.random.default_rng(0).permutation(real_vectors(data))
    derived = np.concatenate(list(derive(real, len(real))))
    queries = load_encoder("siglip2", torch.device("cpu")).cached_sentences(
        real_captions(data, 1000)
    )
    print(
        f"| {len(real):,} vectors | cosine to the nearest photo | a caption's best cosine "
        "| top 10 in 8 of 64 lists | top 10 by 2-bit codes alone |\n|---|---|---|---|---|"
    )
    for name, vectors in (("real", real), ("derived", derived)):
        print(f"| {name} | {' | '.join(describe(vectors, queries))} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
