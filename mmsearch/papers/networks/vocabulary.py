"""Sentences to word numbers, and batches of them laid out step by step."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

BOUNDARY, UNKNOWN = 0, 1  # the boundary both opens and closes a sentence
MAX_WORDS = 100
HISTORY = 3  # how far Chen & Zitnick's maximum-entropy model looks back
WORD = r"'s\b|\w+(?:-\w+)*(?:'t\b)?"


def split_words(sentence: str, *, punctuation: bool) -> list[str]:
    pattern = WORD + r"|[^\w\s]" if punctuation else WORD
    return re.findall(pattern, sentence.lower())[:MAX_WORDS]


@dataclass(frozen=True)
class PaperVocabulary:
    words: Sequence[str]  # the two marks, then by falling frequency
    punctuation: bool

    @classmethod
    def of(
        cls, sentences: Iterable[str], *, min_count: int, punctuation: bool
    ) -> "PaperVocabulary":
        counts = Counter(
            w for each in sentences for w in split_words(each, punctuation=punctuation)
        )
        kept = [word for word, count in counts.most_common() if count >= min_count]
        return cls(["<boundary>", "<unknown>", *kept], punctuation)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def split(self, sentence: str) -> list[str]:
        return split_words(sentence, punctuation=self.punctuation)

    def encode(self, sentence: str) -> list[int]:
        return [self._numbers.get(word, UNKNOWN) for word in self.split(sentence)]

    def decode(self, numbers: Iterable[int]) -> str:
        return re.sub(r" ([.,;:!?]|'s\b)", r"\1", " ".join(self.words[n] for n in numbers))


@dataclass(frozen=True)
class Steps:
    """Sentences without padding: all their first steps, then all their second steps, and so on.

    The longest sentence comes first, so step t concerns the first `sizes[t]` sentences.
    """

    history: Tensor  # [tokens, HISTORY], the words read so far, the latest first
    targets: Tensor  # [tokens]
    rows: Tensor  # [tokens], which sentence
    sizes: list[int]

    @classmethod
    def of(
        cls, sentences: Sequence[Sequence[int]], device: torch.device, *, backward: bool = False
    ) -> "Steps":
        lengths = np.array([len(sentence) for sentence in sentences])
        assert (np.diff(lengths) <= 0).all(), "the longest sentence must come first"
        padded = np.full((len(sentences), HISTORY + lengths[0] + 1), BOUNDARY)
        for row, sentence in zip(padded, sentences, strict=True):
            row[HISTORY : HISTORY + len(sentence)] = sentence[::-1] if backward else sentence
        steps, rows = np.nonzero(np.arange(lengths[0] + 1)[:, None] <= lengths)
        history = padded[rows[:, None], steps[:, None] + np.arange(HISTORY)[::-1]]
        arrays = (history, padded[rows, steps + HISTORY], rows.copy())
        history_, targets, rows_ = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(history_, targets, rows_, np.bincount(steps).tolist())

    @property
    def words(self) -> Tensor:
        return self.history[:, 0]

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, ...] to [sentences, ...]."""
        totals = torch.zeros(self.sizes[0], *values.shape[1:], device=values.device)
        return totals.index_add(0, self.rows, values.float())

    def mean(self, values: Tensor) -> Tensor:
        """[tokens, features] to [sentences, features]."""
        return self.sum(values) / self.rows.bincount()[:, None]
