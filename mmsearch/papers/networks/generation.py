"""How each paper writes a caption. Photos are standardised vectors, [photos, features]."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.models.beam_search import Beam, State, beam_search
from mmsearch.papers.networks.bi_lstm import BiLstm
from mmsearch.papers.networks.visual_memory import VisualMemory
from mmsearch.papers.networks.vocabulary import BOUNDARY, HISTORY, UNKNOWN

MAX_CAPTION_WORDS = 30
SAMPLES = 100


@dataclass(frozen=True)
class Usage:
    """What a checkpoint says about using its network."""

    text_weight: float
    beam_size: int | None  # None: Chen & Zitnick's sampling
    choice: str  # between the two directions' captions
    length_counts: Sequence[int]  # training sentences of 0, 1, 2... words


def summed_probability(beam: Beam) -> float:
    """Wang et al., equation 13. Every word adds to it, so it favours the longer sentence."""
    return sum(map(math.exp, beam.log_probabilities))


def mean_log_probability(beam: Beam) -> float:
    return sum(beam.log_probabilities) / len(beam.log_probabilities)


CHOICES: dict[str, Callable[[Beam], float]] = {
    "paper": summed_probability,
    "normalised": mean_log_probability,
}


def lstm_beams(network: BiLstm, v: Tensor, direction: str, beam_size: int) -> list[Beam]:
    """Each photo's likeliest sentence in one direction, with its words in reading order."""
    reader, layers = network.reader(direction), list[str]()

    def step(words: Tensor, flat: State) -> tuple[Tensor, State]:
        seen = flat[0]
        state = {name: (flat[1 + 2 * n], flat[2 + 2 * n]) for n, name in enumerate(layers)}
        scores = network.next_word(reader(words[:, -1], [len(words)], seen, state)[:, 0])
        scores[:, UNKNOWN] = -torch.inf
        layers[:] = state
        return scores, (seen, *(part for parts in state.values() for part in parts))

    beams = _best(step, (network.see(v[:, None], direction),), beam_size)
    if direction == "backward":
        return [Beam(beam.words[::-1], beam.log_probabilities) for beam in beams]
    return beams


def choose_direction(candidates: Sequence[Sequence[Beam]], choice: str) -> list[list[int]]:
    """For each photo, the better of the directions' sentences."""
    return [max(beams, key=CHOICES[choice]).words for beams in zip(*candidates, strict=True)]


def lstm_captions(
    network: BiLstm, v: Tensor, directions: Sequence[str], usage: Usage
) -> list[list[int]]:
    beams = [lstm_beams(network, v, each, usage.beam_size or 1) for each in directions]
    return choose_direction(beams, usage.choice)


def rnn_captions(
    network: VisualMemory, v: Tensor, directions: Sequence[str], usage: Usage
) -> list[list[int]]:
    if usage.beam_size is None:
        return sample_captions(network, v, usage.length_counts)
    return [beam.words for beam in rnn_beams(network, v, usage.beam_size)]


def rnn_beams(network: VisualMemory, v: Tensor, beam_size: int) -> list[Beam]:
    def step(words: Tensor, state: State) -> tuple[Tensor, State]:
        history = F.pad(words, (HISTORY, 0), value=BOUNDARY)[:, -HISTORY:].flip(1)
        hidden = network.hidden(words[:, -1], [len(words)], *state)
        scores = network.output.of_every_word(hidden, history)
        scores[:, UNKNOWN] = -torch.inf
        return scores, (state[0], hidden)

    return _best(step, (network.see(v[:, None]),), beam_size)


def _best(
    step: Callable[[Tensor, State], tuple[Tensor, State]], state: State, beam_size: int
) -> list[Beam]:
    found = beam_search(
        step, state, boundary=BOUNDARY, beam_size=beam_size, max_words=MAX_CAPTION_WORDS
    )
    return [beams[0] for beams in found]


def sample_captions(
    network: VisualMemory, v: Tensor, length_counts: Sequence[int]
) -> list[list[int]]:
    """Chen & Zitnick, section 4.3: draw a length, then 100 sentences, and keep the lowest loss."""
    # Seeded by the photo's strongest features: its caption is the same in any batch.
    strongest = v.topk(2).indices.sort().values.tolist()
    draws = [np.random.default_rng(zlib.crc32(repr(key).encode())) for key in strongest]
    shares = np.divide(length_counts, sum(length_counts))
    lengths = np.array([draw.choice(len(shares), p=shares) for draw in draws])
    noise = np.stack([draw.random((max(lengths), SAMPLES, 2), np.float32) for draw in draws], 1)
    captions: list[list[int]] = [[] for _ in v]
    for length in np.unique(lengths):
        photos = np.flatnonzero(lengths == length)
        repeated = v[photos.tolist()].repeat_interleave(SAMPLES, 0)
        uniform = torch.from_numpy(noise[:length, photos]).flatten(1, 2).to(v.device)
        sentences = sample_sentences(network, repeated, uniform).tolist()
        best = network.loss(sentences, repeated, repeated).view(-1, SAMPLES).argmin(1).tolist()
        for row, photo in enumerate(photos):
            captions[photo] = sentences[row * SAMPLES + best[row]]
    return captions


def sample_sentences(network: VisualMemory, v: Tensor, uniform: Tensor) -> Tensor:
    """A class, then a word in it, by `uniform` numbers [length, rows, 2]: [rows, length]."""
    output, seen, hidden = network.output, network.see(v[:, None]), None
    words = torch.full((len(v), HISTORY), BOUNDARY, device=v.device)
    for numbers in uniform:
        history = words[:, -HISTORY:].flip(1)
        hidden = network.hidden(words[:, -1], [len(v)], seen, hidden)
        # The length is fixed, so the two marks, which open the first class, may not be drawn.
        first = output.within_class(hidden, history, torch.zeros_like(words[:, 0]))[:, 0]
        classes = output.of_class(hidden, history)[:, 0]
        classes[:, 0] += first[:, UNKNOWN + 1 :].logsumexp(1)
        group = _draw(classes, numbers[:, 0])
        within = output.within_class(hidden, history, group)[:, 0]
        within[group == 0, : UNKNOWN + 1] = -torch.inf
        word = group * output.size + _draw(within, numbers[:, 1])
        words = torch.cat([words, word[:, None]], 1)
    return words[:, HISTORY:]


def _draw(logits: Tensor, uniform: Tensor) -> Tensor:
    cumulative = logits.softmax(1).cumsum(1)
    return (cumulative < (1 - uniform[:, None]) * cumulative[:, -1:]).sum(1)
