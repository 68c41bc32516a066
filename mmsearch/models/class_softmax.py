"""P(word) = P(class) * P(word | class): Chen & Zitnick, equation 2."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ClassSoftmax(nn.Module):
    """Words, numbered by falling frequency, in about sqrt(words) classes of equal size.

    Scoring a known word reads only its own class, which is what makes T cheap.
    """

    def __init__(self, features: int, words: int, size: int | None = None) -> None:
        super().__init__()
        self.words, self.size = words, size or math.ceil(math.sqrt(words))
        count = math.ceil(words / self.size)
        self.classes = nn.Linear(features, count)
        self.weight = nn.Parameter(torch.randn(count, self.size, features) * 0.02)
        bias = torch.zeros(count * self.size)
        bias[words:] = -1e4  # the last class's empty places
        self.bias = nn.Parameter(bias.view(count, self.size))

    def forward(self, hidden: Tensor) -> Tensor:
        """Every word's log-probability: [..., features] to [..., words]."""
        within = F.linear(hidden, self.weight.flatten(0, 1)).unflatten(-1, self.bias.shape)
        total = (within + self.bias).log_softmax(-1)
        total = total + self.classes(hidden).float().log_softmax(-1).unsqueeze(-1)
        return total.flatten(-2)[..., : self.words]

    def score_shared(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Many photos to each word: [tokens, photos, features], [tokens] to [tokens, photos]."""
        group, place = targets // self.size, targets % self.size
        rows = torch.arange(len(targets), device=targets.device)
        within = (hidden @ self.weight[group].mT + self.bias[group].unsqueeze(1)).log_softmax(-1)
        return self.classes(hidden).float().log_softmax(-1)[rows, :, group] + within[rows, :, place]

    def score(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """As `score_shared`, or [tokens, features] to [tokens]; faster for thousands of tokens."""
        between, within = self.factors(hidden, targets)
        shape = (len(targets), *[1] * (hidden.dim() - 2), -1)
        word = within.take_along_dim((targets % self.size).view(shape), -1)
        return (word + between.take_along_dim((targets // self.size).view(shape), -1)).squeeze(-1)

    def factors(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities of every class, and of every word within each target's class."""
        group = targets // self.size
        order = group.argsort(stable=True)
        counts = group.bincount(minlength=len(self.weight)).tolist()
        parts = zip(hidden[order].split(counts), self.weight.unbind(), strict=True)
        logits = torch.cat([part @ weight.T for part, weight in parts])[order.argsort()]
        bias = self.bias[group].view(len(targets), *[1] * (hidden.dim() - 2), -1)
        return self.classes(hidden).float().log_softmax(-1), (logits + bias).log_softmax(-1)
