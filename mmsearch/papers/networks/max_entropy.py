"""Chen & Zitnick's output layer (section 3.3): word classes and a maximum-entropy model."""

import torch
from torch import Tensor, nn

from mmsearch.models.class_softmax import ClassSoftmax

HASH_MULTIPLIER, HASH_MODULUS = 1_000_003, 2**31 - 1


def ngram_hashes(history: Tensor) -> Tensor:
    """One number each for the last word, the last two and the last three: [tokens, 3]."""
    hashes = [torch.ones_like(history[:, 0])]
    for word in history.unbind(1):
        hashes.append(_mix(hashes[-1], word))
    return torch.stack(hashes[1:], 1)


def _mix(hashes: Tensor, number: Tensor) -> Tensor:
    return (hashes * HASH_MULTIPLIER + number + 1) * 48_271 % HASH_MODULUS


class MaxEntropySoftmax(ClassSoftmax):
    """Equation 2, with direct weights from hashed n-grams added to both factors' logits.

    Hidden states are [tokens, photos, features] and histories [tokens, 3].
    """

    def __init__(self, features: int, words: int, buckets: int, dropout: float) -> None:
        super().__init__(features, words)
        self.class_ngrams = nn.Parameter(torch.zeros(buckets, len(self.weight)))
        self.word_ngrams = nn.Parameter(torch.zeros(buckets, self.size))
        self.dropout = nn.Dropout(dropout)

    def _direct(self, table: Tensor, hashes: Tensor) -> Tensor:
        kept = self.dropout(torch.ones(*hashes.shape, 1, device=table.device))
        return (nn.functional.embedding(hashes % len(table), table) * kept).sum(1, keepdim=True)

    def of_class(self, hidden: Tensor, history: Tensor) -> Tensor:
        """log P(class), [tokens, photos, classes]."""
        direct = self._direct(self.class_ngrams, ngram_hashes(history))
        return (self.classes(hidden) + direct).log_softmax(-1)

    def within_class(self, hidden: Tensor, history: Tensor, group: Tensor) -> Tensor:
        """log P(word | class) for one class a token, [tokens, photos, words of a class]."""
        if hidden.shape[1] >= 16:
            logits = hidden @ self.weight[group].mT
        else:  # with few photos, copying a class's weights for each token is the main cost
            order = group.argsort(stable=True)
            counts = group.bincount(minlength=len(self.weight)).tolist()
            parts = zip(hidden[order].split(counts), self.weight.unbind(), strict=True)
            logits = torch.cat([part @ weight.T for part, weight in parts])[order.argsort()]
        direct = self._direct(self.word_ngrams, _mix(ngram_hashes(history), group[:, None]))
        return (logits + (direct + self.bias[group, None])).log_softmax(-1)

    def of_word(self, hidden: Tensor, history: Tensor, targets: Tensor) -> Tensor:
        """log P(class) + log P(word | class), [tokens, photos]."""
        group, place = targets // self.size, targets % self.size
        rows = torch.arange(len(targets), device=targets.device)
        within = self.within_class(hidden, history, group)[rows, :, place]
        return self.of_class(hidden, history)[rows, :, group] + within

    def of_every_word(self, hidden: Tensor, history: Tensor) -> Tensor:
        """With one photo a token, [tokens, words]."""
        count = len(self.weight)
        group = torch.arange(count, device=hidden.device).repeat(len(hidden))
        states, histories = (part.repeat_interleave(count, 0) for part in (hidden, history))
        within = self.within_class(states, histories, group).view(len(hidden), count, -1)
        return (self.of_class(hidden, history).mT + within).flatten(1)[:, : self.words]
