"""A Bi-LSTM's likelihoods for every pair, reading the words that sentences start with only once."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmsearch.papers.networks.bi_lstm import BiLstm, State
from mmsearch.papers.networks.vocabulary import BOUNDARY

SENTENCES_AT_ONCE, PHOTOS_AT_ONCE = 64, 40


def every_log_likelihood(
    network: BiLstm, sentences: Sequence[Sequence[int]], seen: Tensor, direction: str
) -> Tensor:
    """[sentences, photos], from what the network has `seen` of each photo, [photos, drive]."""
    read = [list(each[::-1] if direction == "backward" else each) for each in sentences]
    order = sorted(range(len(read)), key=read.__getitem__)
    totals = torch.empty(len(read), len(seen), device=seen.device)
    photo_groups = seen.tensor_split(-(-len(seen) // PHOTOS_AT_ONCE))
    for start in range(0, len(order), SENTENCES_AT_ONCE):
        rows = order[start : start + SENTENCES_AT_ONCE]
        marked = [torch.tensor([BOUNDARY, *read[row], BOUNDARY]) for row in rows]
        words = pad_sequence(marked, padding_value=-1).to(seen.device)
        totals[rows] = torch.cat(
            [_walk(network, words, each, direction) for each in photo_groups], 1
        )
    return totals


def _walk(network: BiLstm, words: Tensor, seen: Tensor, direction: str) -> Tensor:
    """`words` is [steps, sentences]. A node is a prefix, known by its parent and its last word."""
    state: State = {}
    node, base = torch.zeros_like(words[0]), network.config.words
    totals = torch.zeros(len(node), len(seen), device=seen.device)
    for word, target in zip(words, words[1:], strict=False):
        alive = target >= 0
        keys, place = (node * base + word)[alive].unique(return_inverse=True)
        node[alive], parents = place, keys // base
        state = {name: (c[parents], h[parents]) for name, (c, h) in state.items()}
        hidden = network.reader(direction)(keys % base, [len(keys)], seen[None], state)
        totals[alive] += network.next_word(hidden)[place, :, target[alive]]
    return totals
