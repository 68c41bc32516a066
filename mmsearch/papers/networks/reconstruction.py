"""A reconstruction for the networks that have none, so that an index can shortlist for them."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.papers.networks.vocabulary import UNKNOWN

RANK, MOST_WORDS = 96, 4096


class LinearReconstruction(nn.Module):
    """From a sentence's words to a point in a small projection of the visual space.

    I is minus half the squared distance from that point to the photo's.
    """

    words: Tensor
    offset: Tensor
    projection: Tensor

    def __init__(self, words: int, features: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.zeros(min(words, MOST_WORDS), RANK))
        self.register_buffer("offset", torch.zeros(RANK))
        self.register_buffer("projection", torch.zeros(features, RANK))

    def forward(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """[sentences, RANK]."""
        bags = bags_of_words(sentences, len(self.words)).to(self.words.device)
        return F.normalize(bags @ self.words - self.offset) * math.sqrt(RANK)


def bags_of_words(sentences: Sequence[Sequence[int]], words: int) -> Tensor:
    """Which of the commonest words each sentence has, at unit length: [sentences, words]."""
    known = [[word for word in sentence if UNKNOWN < word < words] for sentence in sentences]
    bags = torch.zeros(len(sentences), words)
    rows = [row for row, sentence in enumerate(known) for _ in sentence]
    bags[rows, [word for sentence in known for word in sentence]] = 1
    return F.normalize(bags)
