"""Batched beam search over any next-word model."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

State = tuple[Tensor, ...]  # each [rows, ...]
# The words so far [rows, 1 + steps] and a state, to log-probabilities [rows, words] and a state.
Step = Callable[[Tensor, State], tuple[Tensor, State]]


@dataclass(frozen=True)
class Beam:
    words: list[int]  # without the boundary mark
    log_probabilities: list[float]  # of each word, then of the closing boundary


def beam_search(
    step: Step, state: State, *, boundary: int, beam_size: int, max_words: int
) -> list[list[Beam]]:
    """For each row of `state`, up to `beam_size` finished sentences, the likeliest first."""
    photos, device = len(state[0]), state[0].device
    state = tuple(part.repeat_interleave(beam_size, 0) for part in state)
    words = torch.full((photos * beam_size, 1), boundary, device=device)
    history = torch.zeros(photos * beam_size, 0, device=device)
    totals = torch.full((photos, beam_size), -torch.inf, device=device)
    totals[:, 0] = 0
    first_rows = torch.arange(photos, device=device)[:, None] * beam_size
    finished = torch.zeros(photos * beam_size, dtype=torch.bool, device=device)
    for length in range(max_words + 1):
        scores, state = step(words, state)
        scores = scores.float().clone()
        closing = torch.where(finished, 0.0, scores[:, boundary].clamp(min=-1e4))
        scores[finished | (length == max_words)] = -torch.inf
        scores[:, boundary] = closing if length else -torch.inf
        totals, best = (totals.view(-1, 1) + scores).view(photos, -1).topk(beam_size)
        rows, word = (
            (first_rows + best // scores.shape[1]).flatten(),
            best.flatten() % scores.shape[1],
        )
        words = torch.cat([words[rows], word[:, None]], 1)
        history = torch.cat([history[rows], scores[rows, word][:, None]], 1)
        state = tuple(part[rows] for part in state)
        finished = (word == boundary) | totals.flatten().isinf()
        if finished.all():
            break
    beams: list[list[Beam]] = [[] for _ in range(photos)]
    for row in totals.flatten().isfinite().nonzero().flatten().tolist():
        sentence = words[row, 1:].tolist()
        end = sentence.index(boundary)
        beams[row // beam_size].append(Beam(sentence[:end], history[row, : end + 1].tolist()))
    return beams
