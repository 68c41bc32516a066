"""Chen and Zitnick 2014, "Learning a Recurrent Visual Representation for Image Caption Generation".

Activations are [tokens, photos, units]. The visual memory u sees only words, so its photo
axis has length one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.papers.networks.max_entropy import MaxEntropySoftmax
from mmsearch.papers.networks.network import PaperNetwork
from mmsearch.papers.networks.vocabulary import Steps

CLIP = 50.0  # as in Mikolov's RNN code, on which the paper builds


@dataclass(frozen=True)
class VisualMemoryConfig:
    words: int
    features: int
    units: int = 100
    sees_image: bool = True  # without it, the baseline RNN
    has_memory: bool = True  # without it, the baseline RNN+IF
    buckets: int = 2**16  # rows of each maximum-entropy table
    reconstruction_weight: float = 0.1
    dropout: float = 0.0


def clipped_sigmoid(z: Tensor) -> Tensor:
    """Section 3.4."""
    return z.clamp(-CLIP, CLIP).sigmoid()


class Rnn(nn.Module):
    """h(t) = sigmoid(E w(t) + W h(t - 1) + b + seen), from h = 0 at each sentence's start."""

    def __init__(self, words: int, units: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, units)
        self.recurrent = nn.Linear(units, units)

    def forward(
        self, words: Tensor, sizes: list[int], seen: Tensor | None = None, h: Tensor | None = None
    ) -> Tensor:
        outputs = []
        for drive in self.embedding(words)[:, None].split(sizes):
            alive = len(drive)
            if seen is not None:
                drive = drive + seen[:alive]
            h = clipped_sigmoid(
                drive + (self.recurrent.bias if h is None else self.recurrent(h[:alive]))
            )
            outputs.append(h)
        return torch.cat(outputs)


class VisualMemory(PaperNetwork):
    directions = ("forward",)

    def __init__(self, config: VisualMemoryConfig) -> None:
        super().__init__(config.features)
        self.config, units = config, config.units
        self.s = Rnn(config.words, units)
        self.image = nn.Linear(config.features, units // 2, False) if config.sees_image else None
        self.u = Rnn(config.words, units) if config.has_memory else None
        self.reconstruction = nn.Linear(units, config.features) if config.has_memory else None
        width = 2 * units if config.has_memory else units
        self.output = MaxEntropySoftmax(width, config.words, config.buckets, config.dropout)

    def see(self, v: Tensor, direction: str = "forward") -> Tensor:
        """v feeds the first half of s, and nothing else (section 3.1)."""
        if self.image is None:
            return v.new_zeros(*v.shape[:-1], self.config.units)
        return F.pad(self.image(v), (0, self.config.units - self.image.out_features))

    def hidden(
        self, words: Tensor, sizes: list[int], seen: Tensor, previous: Tensor | None = None
    ) -> Tensor:
        """s, and u beside it where there is one. Carries on from `previous`."""
        units = self.config.units
        s = self.s(words, sizes, seen, None if previous is None else previous[..., :units])
        if self.u is None:
            return s
        u = self.u(words, sizes, None, None if previous is None else previous[:, :1, units:])
        return torch.cat([s, u.expand_as(s)], -1)

    def word_log_probabilities(
        self, steps: Steps, seen: Tensor, direction: str = "forward"
    ) -> Tensor:
        """Equation 1's P(w | V, W, U)."""
        hidden = self.hidden(steps.words, steps.sizes, seen)
        return self.output.of_word(hidden, steps.history, steps.targets)

    def recall(self, steps: Steps, u: Tensor) -> tuple[Tensor, Tensor]:
        """The means over the steps of ṽ, [sentences, features], and of |ṽ|², [sentences].

        They give the mean of |v - ṽ|² for any v. As ṽ = R u + b is linear, no step's ṽ is formed.
        """
        assert self.reconstruction is not None
        with torch.autocast(u.device.type, enabled=False):
            weights = torch.cat([self.reconstruction.weight, self.reconstruction.bias[:, None]], 1)
            u = F.pad(u.float(), (0, 1), value=1)  # [tokens, units + 1]
            squares = (u @ (weights.T @ weights) * u).sum(1, keepdim=True)
            return steps.mean(u) @ weights.T, steps.mean(squares)[:, 0]

    def loss(self, sentences: Sequence[Sequence[int]], v: Tensor, shown: Tensor) -> Tensor:
        """Equation 1's negative logarithm, summed over the steps. P(V | W, U) is a Gaussian."""
        steps = Steps.of(sentences, v.device)
        hidden = self.hidden(steps.words, steps.sizes, self.see(shown[:, None]))
        loss = -steps.sum(self.output.of_word(hidden, steps.history, steps.targets))[:, 0]
        if self.u is None:
            return loss
        recalled, squares = self.recall(steps, hidden[:, 0, self.config.units :])
        mean_error = v.square().sum(1) - 2 * (v * recalled).sum(1) + squares
        return loss + self.config.reconstruction_weight * mean_error * steps.rows.bincount()
