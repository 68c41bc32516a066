"""As many photos' vectors and regions as a benchmark needs, derived from 5,445 real photos.

A real vector is split into its topic, the mean of its 3 nearest real neighbours, and the residual
that makes it this photo. A derived vector is a random real photo's topic plus a new residual of
the same length: a sum, with random signs, of 2 residuals from that photo's 256 nearest neighbours
and 2 from anywhere. So the clusters are real, photos stray from them as real ones do, and none is
a noisy copy of another, which would make an index's work easy.

Its regions are drawn from those of the 3 photos of its topic. Each takes about a third of its
coordinates from a like region of another photo, so that no two are the same.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import embedding_bag, normalize

from benchmarks.labelled import labelled
from mmsearch.encoders.loading import load_encoder
from mmsearch.index.regions import CODES, COUNT, ROW_BYTES, SCALES, coordinates

TOPIC_NEIGHBOURS, RESIDUAL_NEIGHBOURS, RESIDUALS_OF_EACH_KIND = 3, 256, 2
DONOR_PHOTOS, DONORS, DONATED = 16, 4, 0.35
BATCH = 10_000


def real_photos(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and regions of COCO's labelled photos, whose features are cached."""
    paths = [path for part in ("val", "fit", "report") for path in labelled(data, part).paths]
    return load_encoder("siglip2", torch.device("cpu")).images_with_regions(paths, cache=True)


def real_vectors(data: Path) -> np.ndarray:
    return real_photos(data)[0]


def real_things(data: Path) -> list[str]:
    """COCO's kinds of object."""
    return sorted({kind for boxes in labelled(data, "fit").boxes for kind in boxes})


def real_captions(data: Path, count: int) -> list[str]:
    """A seeded choice of the captions of coco/val."""
    notes = json.loads((data / "coco/annotations/captions_val.json").read_bytes())["annotations"]
    chosen = np.random.default_rng(0).permutation(len(notes))[:count]
    return [notes[each]["caption"] for each in chosen]


def derive(real: np.ndarray, count: int, *, seed: int = 0) -> Iterator[np.ndarray]:
    """Unit vectors, in batches of 10,000. A smaller count gives a prefix of a larger one."""
    return (vectors for vectors, _ in _derive(real, _neighbours(real), count, seed))


def derive_with_regions(
    real: np.ndarray, rows: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The vectors of `derive`, and their regions."""
    neighbours, random = _neighbours(real), np.random.default_rng(0)
    like = _like_regions(rows, neighbours[:, :DONOR_PHOTOS].numpy())
    codes = rows[:, CODES].reshape(len(rows) * COUNT, -1)
    scales = rows[:, SCALES].reshape(len(codes), -1)
    masks = np.packbits((random.random((4096, 4 * codes.shape[1])) < DONATED).repeat(2, 1), axis=1)
    for vectors, topics in _derive(real, neighbours, count, 0):
        drawn = random.random((len(topics), TOPIC_NEIGHBOURS * COUNT)).argsort(axis=1)[:, :COUNT]
        own = COUNT * np.take_along_axis(topics, drawn // COUNT, axis=1) + drawn % COUNT
        donors = like[own, random.integers(DONORS, size=own.shape)]
        mask = masks[random.integers(len(masks), size=own.shape)]
        derived = np.empty((len(vectors), ROW_BYTES), np.uint8)
        derived[:] = rows[topics[:, 0]]
        derived[:, CODES] = (codes[own] & ~mask | codes[donors] & mask).reshape(len(own), -1)
        derived[:, SCALES] = scales[own].reshape(len(own), -1)
        yield vectors, derived


def _like_regions(rows: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """For each region, the nearest among those of its photo's neighbours."""
    points, like = torch.from_numpy(coordinates(rows)), []
    for own, others in zip(points, neighbours, strict=True):
        nearest = (own @ points[others].flatten(0, 1).T).topk(DONORS).indices.numpy()
        like.append(COUNT * others[nearest // COUNT] + nearest % COUNT)
    return np.concatenate(like)


def _neighbours(real: np.ndarray) -> torch.Tensor:
    vectors = torch.from_numpy(real)
    nearest = [(part @ vectors.T).topk(RESIDUAL_NEIGHBOURS + 1) for part in vectors.split(1024)]
    return torch.cat([each.indices[:, 1:] for each in nearest])


def _derive(
    real: np.ndarray, neighbours: torch.Tensor, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Vectors, and the real photos that make each one's topic."""
    vectors = torch.from_numpy(real)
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
        sources = neighbours[photos, :TOPIC_NEIGHBOURS]
        yield normalize(derived)[: count - start].numpy(), sources[: count - start].numpy()
