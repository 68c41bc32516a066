"""Candidate captions from the shipped network, by beam search."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from mmsearch.models.beam_search import State, beam_search
from mmsearch.models.default.network import FORWARD, CaptionNetwork
from mmsearch.models.default.vocabulary import BOUNDARY, UNKNOWN

MIN_WORDS, MAX_WORDS = 5, 20


@torch.inference_mode()
def write(
    network: CaptionNetwork, vectors: np.ndarray, directions: tuple[int, ...], beam_size: int
) -> list[list[list[int]]]:
    """For each photo, distinct sentences in reading order, with no unknown word and no loop."""
    photos = torch.tensor(vectors, device=network.no_photo.device)
    found = zip(*(_beams(network, photos, way, beam_size) for way in directions), strict=True)
    return [[list(words) for words in dict.fromkeys(chain(*ways))] for ways in found]


def _beams(
    network: CaptionNetwork, vectors: Tensor, direction: int, beam_size: int
) -> list[list[tuple[int, ...]]]:
    def step(words: Tensor, state: State) -> tuple[Tensor, State]:
        photo, hidden, cell = state
        scores, hidden, cell = network.step(words[:, -1], photo, hidden, cell, direction)
        scores[:, UNKNOWN] = -torch.inf
        if words.shape[1] <= MIN_WORDS:
            scores[:, BOUNDARY] = -torch.inf
        # No word twice in a row, and no two words in a row twice.
        rows, places = (words[:, :-1] == words[:, -1:]).nonzero(as_tuple=True)
        scores[rows, words[rows, places + 1]] = -torch.inf
        scores.scatter_(1, words[:, -1:], -torch.inf)
        return scores, (photo, hidden, cell)

    empty = vectors.new_zeros(len(vectors), network.shape.text)
    state = (network.see(vectors), empty, empty)
    beams = beam_search(step, state, boundary=BOUNDARY, beam_size=beam_size, max_words=MAX_WORDS)
    order = 1 if direction == FORWARD else -1
    return [[tuple(beam.words[::order]) for beam in each] for each in beams]
