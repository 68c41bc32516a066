"""As many photo vectors as a benchmark needs, derived from some thousands of real ones.

A real vector is split into its topic, the mean of its 16 nearest real neighbours, and the
residual that makes it this photo. A derived vector is a random real photo's topic plus a new
residual of the same length: a sum, with random signs, of 8 residuals from that photo's 256 nearest
neighbours. So clusters, and the directions in which each varies, are real, and no vector is a noisy
copy of another, which would make an index's work easy. `scale.py realism` compares the two kinds.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import embedding_bag, normalize

from mmsearch.encoders.loading import load_encoder

TOPIC_NEIGHBOURS, RESIDUAL_NEIGHBOURS, RESIDUALS_MIXED = 16, 256, 8
BATCH = 10_000


def real_vectors(data: Path) -> np.ndarray:
    """Every photo of COCO, Flickr8k and RSICD in the data folder, through the feature cache."""
    folders = ("coco/train", "coco/val", "flickr8k/Flicker8k_Dataset", "rsicd/images")
    paths = [path for folder in folders for path in sorted((data / folder).iterdir())]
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
        shape = (BATCH, RESIDUALS_MIXED)
        photos = torch.randint(len(real), (BATCH,), generator=random)
        places = torch.randint(RESIDUAL_NEIGHBOURS, shape, generator=random)
        signs = torch.randint(2, shape, generator=random) * 2.0 - 1
        donors = neighbours[photos[:, None], places]
        mixed = embedding_bag(donors, residuals, mode="sum", per_sample_weights=signs)
        derived = topics[photos] + normalize(mixed) * lengths[photos]
        yield normalize(derived)[: count - start].numpy()
