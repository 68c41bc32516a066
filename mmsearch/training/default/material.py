"""What the shipped model learns from: captioned photos, and captions whose photos are absent."""

import json
import os
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.datasets.dataset import Dataset, sentences_by_image
from mmsearch.datasets.loading import Source
from mmsearch.encoders.base import DualEncoder
from mmsearch.errors import DatasetError
from mmsearch.models.default.vocabulary import split_words

TEXT_ONLY = Path("annotations", "captions_without_images.jsonl")
CAPTIONS_A_STAND_IN = 3  # fewer say too little about the photo to be worth encoding
RIDGE = 8.0


@dataclass(frozen=True)
class StandIns:
    """Likely vectors of absent photos. Adding one of `misses` makes one as noisy as a real one."""

    expected: Tensor  # [groups, features]
    misses: Tensor  # [photos, features]: real vectors, less what their captions led one to expect


def read_text_only(folder: Source) -> list[list[str]]:
    """The optional file of captions without photos: a JSON object with "captions" on each line."""
    if not isinstance(folder, str | os.PathLike):
        return []
    path, groups = Path(folder).expanduser() / TEXT_ONLY, []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            captions = json.loads(line)["captions"] if line.strip() else []
            if not isinstance(captions, list):
                raise TypeError("captions is not a list")
            groups.append([caption for caption in captions if split_words(caption)])
        except (ValueError, KeyError, TypeError) as error:
            raise DatasetError(
                f'{path}, line {number}: expected UTF-8 such as {{"captions": ["..."]}} ({error}).'
            ) from error
    return [group for group in groups if group]


def frequent_words(sentences: list[str], least: int) -> list[str]:
    counts = Counter(word for sentence in sentences for word in split_words(sentence))
    return [word for word, count in counts.most_common() if count >= least]


def stand_ins(encoder: DualEncoder, data: Dataset, groups: list[list[str]]) -> StandIns:
    """A ridge regression from a photo's captions, read as one text, to its vector."""
    captioned = sentences_by_image(data)
    rich = [n for n, group in enumerate(captioned) if len(group) >= CAPTIONS_A_STAND_IN]
    rich = rich or list(range(len(captioned)))
    photos = torch.from_numpy(encoder.cached_images(data.images))
    singles = torch.from_numpy(encoder.cached_sentences(data.sentences))
    joined = _encode_joined(encoder, [captioned[n] for n in rich])
    center = joined.mean(0)
    inputs = torch.cat([joined - center, singles - singles.mean(0)])
    targets = photos[np.r_[rich, data.image_index]] - photos.mean(0)
    # The two towers share a space, so shrink towards a multiple of the identity, not to zero.
    identity = torch.eye(inputs.shape[1])
    slope = (inputs * targets).sum() / inputs.square().sum()
    weights = slope * identity + torch.linalg.solve(
        inputs.T @ inputs + RIDGE * identity, inputs.T @ (targets - slope * inputs)
    )
    expected = (_encode_joined(encoder, groups) - center) @ weights + photos.mean(0)
    return StandIns(expected, (targets - inputs @ weights)[: len(rich)])


def words_in_classes(vectors: Tensor, marks: int, size: int) -> list[int]:
    """An order of the words in which each run of `size` means alike; `marks` stay in front.

    The photo then has a say in a word's class, which it hardly has in a class by frequency.
    """

    def order(numbers: Tensor, lead: int) -> list[int]:
        classes = -(-(len(numbers) + lead) // size)
        if classes < 2:
            return numbers.tolist()
        points = F.normalize(vectors[numbers] - vectors[numbers].mean(0))
        axis, cut = torch.pca_lowrank(points, q=2, niter=4)[2][:, 0], classes // 2 * size - lead
        for _ in range(5):  # two-means, with halves of fixed size
            ranked = (points @ axis).argsort()
            axis = points[ranked[cut:]].mean(0) - points[ranked[:cut]].mean(0)
        return order(numbers[ranked[:cut]], lead) + order(numbers[ranked[cut:]], 0)

    return order(torch.arange(len(vectors)), marks)


def _encode_joined(encoder: DualEncoder, groups: list[list[str]]) -> Tensor:
    texts = [" ".join(f"{each.strip().rstrip('. ')}." for each in group) for group in groups]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # some run over 64 tokens
        return torch.from_numpy(encoder.cached_sentences(texts))
