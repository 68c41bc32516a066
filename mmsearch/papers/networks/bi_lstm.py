"""Wang, Yang, Bartz and Meinel 2016, "Image Captioning with Deep Bidirectional LSTMs".

Activations are [tokens, photos, units]. Below the M-LSTM nothing depends on the photo, so
that axis has length one there, and the text is read once however many photos are scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmsearch.papers.networks.network import PaperNetwork
from mmsearch.papers.networks.vocabulary import BOUNDARY, Steps

SOFTMAX_ROWS = 512  # when scoring on a CPU, so that the logits stay in its cache
SENTENCES_AT_ONCE, PHOTOS_AT_ONCE = 64, 40


@dataclass(frozen=True)
class BiLstmConfig:
    words: int
    features: int
    units: int
    transition: Literal["none", "stacked", "connected"] = "none"
    directions: Sequence[str] = ("forward", "backward")
    dropout: float = 0.0


class Cell(NamedTuple):
    input_gate: Tensor
    forget_gate: Tensor
    output_gate: Tensor
    cell: Tensor
    hidden: Tensor


State = dict[str, tuple[Tensor, Tensor]]  # each layer's last c and h, by its name
Trace = dict[str, list[Cell]]  # each layer's every step


def lstm_cell(drive: Tensor, previous_cell: Tensor | None) -> Cell:
    """Equations 1 to 6. `drive` is W_x x + W_h h + b, for i, f, o and g side by side."""
    gates, g = drive.split(3 * drive.shape[-1] // 4, -1)
    i, f, o = gates.sigmoid().chunk(3, -1)
    c = i * g.tanh()
    if previous_cell is not None:
        c = c.addcmul(f, previous_cell)
    return Cell(i, f, o, c, o * c.tanh())


class Lstm(nn.Module):
    """One layer. Its drive, U h(below, t) + V h(t - 1), is also equation 11's transition."""

    def __init__(self, name: str, inputs: int, units: int) -> None:
        super().__init__()
        self.name = name
        self.input = nn.Linear(inputs, 4 * units)
        self.recurrent = nn.Linear(units, 4 * units, bias=False)

    def forward(
        self,
        x: Tensor,
        sizes: list[int],
        state: State,
        trace: Trace | None,
        seen: Tensor | None = None,
    ) -> Tensor:
        outputs = []
        for drive in self.input(x).split(sizes):
            alive, previous_cell = len(drive), None
            if seen is not None:
                drive = drive + seen[:alive]
            if self.name in state:
                previous_cell, hidden = (part[:alive] for part in state[self.name])
                drive = self.recurrent(hidden).add_(drive)
            step = lstm_cell(drive, previous_cell)
            state[self.name] = step.cell, step.hidden
            outputs.append(step.hidden)
            if trace is not None:
                trace.setdefault(self.name, []).append(step)
        return torch.cat(outputs)


class ConnectedTransition(nn.Module):
    """Equation 12: relu(W h ⊕ V (U h)), in which W is the shortcut."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.w, self.u, self.v = (nn.Linear(units, units) for _ in range(3))

    def forward(self, h: Tensor) -> Tensor:
        return F.relu(torch.cat([self.w(h), self.v(self.u(h))], -1))


class Reader(nn.Module):
    """One reading direction: an embedding, the T-LSTM, any transition, and the M-LSTM."""

    def __init__(self, config: BiLstmConfig) -> None:
        super().__init__()
        units, connected = config.units, config.transition == "connected"
        self.embedding = nn.Embedding(config.words, units)
        self.t_lstm = Lstm("T-LSTM", units, units)
        self.stacked = Lstm("stacked", units, units) if config.transition == "stacked" else None
        self.connected = ConnectedTransition(units) if connected else None
        self.m_lstm = Lstm("M-LSTM", 2 * units if connected else units, units)
        self.image = nn.Linear(config.features, 4 * units, bias=False)  # the M-LSTM's W_x for I
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self,
        words: Tensor,
        sizes: list[int],
        seen: Tensor,
        state: State,
        trace: Trace | None = None,
    ) -> Tensor:
        """Carries on from `state`, and leaves the last step's there."""
        x = self.dropout(self.embedding(words))[:, None]
        h = self.t_lstm(x, sizes, state, trace)  # equation 8
        if self.stacked is not None:
            h = self.stacked(h, sizes, state, trace)  # equation 11
        if self.connected is not None:
            h = self.connected(h)  # equation 12
        return self.dropout(self.m_lstm(h, sizes, state, trace, seen))  # equation 9


class BiLstm(PaperNetwork):
    def __init__(self, config: BiLstmConfig) -> None:
        super().__init__(config.features)
        self.config, self.directions = config, tuple(config.directions)
        self.readers = nn.ModuleList(Reader(config) for _ in self.directions)
        self.softmax = nn.Linear(config.units, config.words)  # W_s and b_s, for both directions

    @torch.no_grad()
    def fit_word_bias(self, sentences: Sequence[Sequence[int]]) -> None:
        """Start the softmax from the words' frequencies."""
        words = torch.tensor([word for sentence in sentences for word in (*sentence, BOUNDARY)])
        counts = words.bincount(minlength=self.config.words) + 1
        self.softmax.bias.copy_((counts / counts.sum()).log())

    def reader(self, direction: str) -> Reader:
        reader = self.readers[self.directions.index(direction)]
        assert isinstance(reader, Reader)
        return reader

    def see(self, v: Tensor, direction: str) -> Tensor:
        return self.reader(direction).image(v)

    def next_word(self, hidden: Tensor) -> Tensor:
        """Equations 7 and 10, as logarithms: [..., units] to [..., words]."""
        return self.softmax(hidden).log_softmax(-1)

    def word_log_probabilities(self, steps: Steps, seen: Tensor, direction: str) -> Tensor:
        hidden = self.reader(direction)(steps.words, steps.sizes, seen, {}).flatten(0, 1)
        targets = steps.targets.repeat_interleave(seen.shape[1])[:, None]
        rows = SOFTMAX_ROWS if hidden.is_cpu and not self.training else len(hidden)
        parts = zip(hidden.split(rows), targets.split(rows), strict=True)
        picked = torch.cat([self.next_word(part).gather(1, word) for part, word in parts])
        return picked.view(-1, seen.shape[1]).float()


def every_log_likelihood(
    network: BiLstm, sentences: Sequence[Sequence[int]], seen: Tensor, direction: str
) -> Tensor:
    """[sentences, photos], from what the network has `seen` of each photo, [photos, drive].

    The words that several sentences start with are read only once.
    """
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
