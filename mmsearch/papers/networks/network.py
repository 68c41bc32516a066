"""What the two papers' networks have in common."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmsearch.papers.networks.vocabulary import Steps

VISUAL_NORM = 10.0


class PaperNetwork(nn.Module):
    """P(sentence | photo), in each of its reading `directions`."""

    directions: tuple[str, ...]
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(()))

    def fit_scale(self, vectors: Tensor) -> None:
        """Encoders differ in offset and spread; the same settings should suit them all."""
        self.mean.copy_(vectors.mean(0))
        spread = (vectors - vectors.mean(0)).square().sum(1).mean().sqrt()
        self.scale.copy_(VISUAL_NORM / spread.clamp(min=0.05))

    def standardise(self, vectors: Tensor) -> Tensor:
        """The papers' v. Zero is the average training photo, whose likelihood is the prior."""
        return (vectors - self.mean) * self.scale

    def see(self, v: Tensor, direction: str) -> Tensor:
        """What a photo adds at every step: [..., features] to [..., drive]."""
        raise NotImplementedError

    def word_log_probabilities(self, steps: Steps, seen: Tensor, direction: str) -> Tensor:
        """Each sentence with photos of its own: [sentences, photos, drive] to [tokens, photos]."""
        raise NotImplementedError

    def log_likelihood(
        self, sentences: Sequence[Sequence[int]], seen: Tensor, direction: str
    ) -> Tensor:
        """Wang et al., equations 14 and 15, as logarithms: [sentences, photos]."""
        steps = Steps.of(sentences, seen.device, backward=direction == "backward")
        return steps.sum(self.word_log_probabilities(steps, seen, direction))

    def loss(self, sentences: Sequence[Sequence[int]], v: Tensor, shown: Tensor) -> Tensor:
        """The training loss of each pair. `shown` is v as the network gets it, after dropout."""
        return self.negative_log_likelihood(sentences, shown)

    def negative_log_likelihood(self, sentences: Sequence[Sequence[int]], v: Tensor) -> Tensor:
        """Summed over the directions: Wang et al.'s joint loss (section 3.5), [sentences]."""
        each = [self.log_likelihood(sentences, self.see(v[:, None], d), d) for d in self.directions]
        return -torch.cat(each, 1).sum(1)
