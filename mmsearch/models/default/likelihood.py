"""Word-by-word likelihoods of many pairs, sharing each sentence's and each photo's work."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmsearch.models.default.network import CaptionNetwork

CELLS_AT_ONCE = 4096  # words times photos: small enough to stay in the processor's cache
PHOTOS_A_ROW = 64
ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class WordScores:
    """A batch of rows. A row is one sentence with some of the photos it is paired with."""

    direction: int
    pairs: np.ndarray  # [rows, photos]: numbers of the pairs; a short row repeats its last
    row: Tensor  # [tokens]
    word: Tensor  # [tokens], in reading order, closing boundaries included
    likelihood: Tensor  # [tokens, photos]: log P(word | context, photo)
    prior: Tensor  # [tokens, 1]: log P(word | context)

    def add_to(self, totals: np.ndarray, values: Tensor) -> None:
        """Sum `values` [tokens, photos or 1] over each sentence, into `totals` [pairs]."""
        sums = values.new_zeros(len(self.pairs), values.shape[1]).index_add_(0, self.row, values)
        totals[self.pairs] += sums.cpu().numpy()


def word_scores(
    network: CaptionNetwork,
    vectors: np.ndarray,
    sentences: list[list[int]],
    photo_index: np.ndarray,
    sentence_index: np.ndarray,
    directions: tuple[int, ...],
) -> Iterator[WordScores]:
    device = network.no_photo.device
    photos = torch.cat([network.see(torch.tensor(vectors, device=device)), network.no_photo[None]])
    for pairs in _rows(sentence_index):
        words = [sentences[number] for number in sentence_index[pairs[:, 0]]]
        row = torch.arange(len(words)).repeat_interleave(torch.tensor([len(w) + 1 for w in words]))
        row = row.to(device)
        columns = np.c_[photo_index[pairs], np.full(len(pairs), len(vectors))]  # the prior last
        seen = photos[torch.from_numpy(columns).to(device)]  # [rows, photos + 1, ...]
        step = max(1, CELLS_AT_ONCE * (1 if device.type == "cpu" else 32) // columns.shape[1])
        for direction in directions:
            context, word = network.read(words, direction)
            parts = zip(context.split(step), row.split(step), word.split(step), strict=True)
            scores = torch.cat(
                [
                    network.softmax.score_shared(
                        network.combine(text[:, None], seen if len(seen) == 1 else seen[rows]),
                        targets,
                    )
                    for text, rows, targets in parts
                ]
            )
            yield WordScores(direction, pairs, row, word, scores[:, :-1], scores[:, -1:])


def _rows(sentence_index: np.ndarray) -> Iterator[np.ndarray]:
    """The pairs' numbers as matrices, each row of one sentence, rows of like length together."""
    order = np.argsort(sentence_index, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(sentence_index[order])) + 1)
    rows = [g[at : at + PHOTOS_A_ROW] for g in groups for at in range(0, len(g), PHOTOS_A_ROW)]
    rows.sort(key=len, reverse=True)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        batch = rows[start : start + ROWS_AT_ONCE]
        yield np.stack([row.take(np.arange(len(batch[0])), mode="clip") for row in batch])
