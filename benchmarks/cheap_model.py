"""A real but tiny model, and generated photos, for where the model is not what is tested."""

import itertools
import os
import zlib

import numpy as np
import torch
from PIL import Image

from mmsearch.encoders.base import ImageEncoder
from mmsearch.method import Likelihoods, Reconstruction
from mmsearch.models.model import Model
from mmsearch.models.scorer import Scorer, WordGains

DIMENSION = 192
_clock = itertools.count(1_700_000_000)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def random_vectors(count, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, DIMENSION)))


def picture(seed, side=16):
    """Noise, so that no two look alike. As BMP files, all have the same size."""
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST)


def write_photo(path, seed, *, side=16, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(seed, side).save(path, **options)
    return touch(path)


def touch(path):
    """Give it a time of its own: a file system's clock ticks more slowly than a test runs."""
    os.utime(path, (moment := next(_clock), moment))
    return path


class PixelEncoder(ImageEncoder):
    """A photo is its 8 x 8 thumbnail."""

    name, dimension, side, device = "pixels", DIMENSION, 8, torch.device("cpu")

    def __init__(self, identity):
        self.identity, self.encoded = identity, 0

    def encode_pixels(self, pixels):
        self.encoded += int(pixels.any(axis=(1, 2, 3)).sum())  # not the blank that warms it up
        return unit(pixels.reshape(len(pixels), -1) - 127.5)


class HashScorer(Scorer):
    """A sentence is a random direction, and T is a second one."""

    rerank_depth = 8

    def __init__(self, identity, version):
        self.encoder, self.id, self.reconstructed = PixelEncoder(identity), f"hash-{version}", 0

    def _directions(self, sentences, purpose):
        seeds = [zlib.crc32(f"{self.id} {purpose} {each}".encode()) for each in sentences]
        return np.concatenate([random_vectors(1, seed) for seed in seeds])

    def photo_bias(self, vectors):
        return 0.1 * vectors[:, 0]

    def reconstruct(self, sentences, *, cache=False):
        self.reconstructed += len(sentences)
        vectors = self._directions(sentences, "I")
        return Reconstruction(vectors, 0.1 * vectors[:, 1])

    def likelihoods(self, pairs, direction="both"):
        directions = self._directions(pairs.sentences, "T")[pairs.sentence_index]
        text = np.einsum("ij,ij->i", pairs.vectors[pairs.photo_index], directions)
        return Likelihoods(text - 10, text, np.full(len(text), 0.5, np.float32))

    def word_gains(self, vector, sentence):
        return WordGains(sentence.split(), None, None)

    def caption(self, vectors, *, beam_size, direction):
        return ["noise"] * len(vectors)


def cheap_model(identity="pixels:8", version=1):
    return Model(HashScorer(identity, version))
