"""As many photo vectors as a benchmark needs, derived from 1,902 real ones.

A real vector is split into its topic, the mean of its 3 nearest real neighbours, and the residual
that makes it this photo. A derived vector is a random real photo's topic plus a new residual of
the same length: a sum, with random signs, of 2 residuals from that photo's 256 nearest neighbours
and 2 from anywhere. So the clusters are real, photos stray from them as real ones do, and none is
a noisy copy of another, which would make an index's work easy. realism.py checks that.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import embedding_bag, normalize

from benchmarks.ranking.retrieval import SETS
from mmsearch.encoders.loading import load_encoder

TOPIC_NEIGHBOURS, RESIDUAL_NEIGHBOURS, RESIDUALS_OF_EACH_KIND = 3, 256, 2
BATCH = 10_000


def real_vectors(data: Path) -> np.ndarray:
    """The photos of the ranking benchmarks, whose features are cached."""
    paths = [
        path for name in ("coco-val", "flickr8k-test", "rsicd") for path in SETS[name](data).images
    ]
    return load_encoder("siglip2", torch.device("cpu")).cached_images(paths)


def real_captions(data: Path, count: int) -> list[str]:
    """A seeded choice of the captions of coco/val."""
    notes = json.loads((data / "coco/annotations/captions_val.json").read_bytes())["annotations"]
    chosen = np.random.default_rng(0).permutation(len(notes))[:count]
    return [notes[each]["caption"] for each in chosen]


def derive(real: np.ndarray, count: int, *, seed: int = 0) -> Iterator[np.ndarray]:
    """Unit vectors, in batches of 10,000. A smaller count gives a prefix of a larger one."""
    vectors = torch.from_numpy(real)
    nearest = [(part @ vectors.T).topk(RESIDUAL_NEIGHBOURS + 1) for part in vectors.split(1024)]
    neighbours = torch.cat([each.indices[:, 1:] for each in nearest])
    topics = embedding_bag(neighbours[:, :TOPIC_NEIGHBOURS], vectors, mode="mean")
    residuals = vectors - topics
    lengths = residuals.norm(dim=1, keepdim=True)
    random = torch.Generator().manual_seed(seed)
    for start in range(0, count, BATCH):
        shape = (BATCH, RESIDUALS_OF_EACH_KIND)
        photos = torch.randint(len(real), (BATCH,), generator=random)
        places = torch.randint(RESIDUAL_NEIGHBOURS, shape, generator=random)
        strangers = torch.randint(len(real), shape, generator=random)
        donors = torch.cat([neighbours[photos[:, None], places], strangers], dim=1)
        signs = torch.randint(2, donors.shape, generator=random) * 2.0 - 1
        mixed = embedding_bag(donors, residuals, mode="sum", per_sample_weights=signs)
        derived = topics[photos] + normalize(mixed) * lengths[photos]
        yield normalize(derived)[: count - start].numpy()
