"""Teaching a caption network the user's words, while it rehearses what it would have said."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.default.network import BACKWARD, FORWARD, CaptionNetwork
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.default.vocabulary import BOUNDARY, UNKNOWN, Vocabulary
from mmsearch.training.default.language import (
    WITHOUT_PHOTO,
    mean_word_loss,
    read_both_ways,
    word_loss,
)
from mmsearch.training.default.material import frequent_words
from mmsearch.training.default.settings import FineTuningSettings
from mmsearch.training.epochs import Schedule, run_epochs, seeded

REHEARSAL_WEIGHT = 4.0
MOST_REHEARSALS, LONGEST = 4096, 30
EPOCH_LEAST, MOST_REPEATS = 512, 8  # few captions come several times in an epoch
PHOTO_NOISE = 0.25  # its length; a photo's vector has length 1

Examples = tuple[list[list[int]], Tensor]  # sentences, and each one's photo


def tune_language(
    scorer: DefaultScorer,
    data: Dataset,
    validation: Dataset,
    settings: FineTuningSettings,
    seed: int,
    state_file: Path,
) -> tuple[Vocabulary, CaptionNetwork]:
    device, known = scorer.encoder.device, set(scorer.vocabulary.words)
    new_words = [w for w in frequent_words(data.sentences, settings.min_count) if w not in known]
    vocabulary = Vocabulary(scorer.vocabulary.words + new_words)

    def examples(split: Dataset) -> Examples:
        photos = scorer.encoder.cached_images(split.images)[split.image_index]
        return [*map(vocabulary.encode, split.sentences)], torch.from_numpy(photos)

    (sentences, photos), held_out = examples(data), examples(validation)
    count = len(sentences) * min(-(-EPOCH_LEAST // len(sentences)), MOST_REPEATS)
    with seeded(seed, device):
        network = _with_more_words(scorer.network, len(new_words)).to(device)
        wanted = min(2 * count, MOST_REHEARSALS)
        old_sentences, old_photos = _rehearsals(scorer.network, scorer.photo_bank.vectors(), wanted)

    def loss_of(batch: np.ndarray) -> Tensor:
        own = torch.from_numpy(batch % len(sentences))
        noisy = photos[own] + PHOTO_NOISE * F.normalize(torch.randn_like(photos[own]))
        seen = _see(network.train(), noisy, torch.rand(len(own)) < WITHOUT_PHOTO)
        old = torch.randint(len(old_sentences), (len(own),))
        drift = _drift(network, scorer.network, [old_sentences[n] for n in old], old_photos[old])
        return word_loss(network, [sentences[n] for n in own], seen) + REHEARSAL_WEIGHT * drift

    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    schedule = Schedule(settings.epochs, settings.batch_size, 2, True, True, seed)
    run_epochs(
        optimizer, count, loss_of, lambda: mean_word_loss(network, *held_out), schedule, state_file
    )
    return vocabulary, network.eval()


def _see(network: CaptionNetwork, photos: Tensor, blind: Tensor) -> Tensor:
    seen = network.see(photos.to(network.no_photo.device))
    return torch.where(blind[:, None].to(seen.device), network.no_photo.to(seen), seen)


def _drift(
    network: CaptionNetwork, old: CaptionNetwork, sentences: list[list[int]], photos: Tensor
) -> Tensor:
    """The Kullback-Leibler divergence of its next words from the old network's (distillation)."""
    blind = torch.rand(len(photos)) < 2 * WITHOUT_PHOTO

    def factors(reader: CaptionNetwork) -> tuple[Tensor, Tensor]:
        seen = _see(reader, photos, blind)
        return reader.softmax.factors(*read_both_ways(reader, sentences, seen))

    between, within = (
        (then.exp() * (then - now[:, : then.shape[1]])).sum(1).mean()
        for now, then in zip(factors(network), factors(old), strict=True)
    )
    return between + within


@torch.no_grad()
def _with_more_words(old: CaptionNetwork, more: int) -> CaptionNetwork:
    """Every old word keeps its place. A new one starts out read as unknown, and seldom written."""
    shape = replace(old.shape, words=old.shape.words + more, class_size=old.softmax.size)
    new = CaptionNetwork(shape)
    grown = new.state_dict()
    for name, weights in old.state_dict().items():
        if name.startswith("softmax."):
            grown[name].zero_()
        grown[name][: len(weights)] = weights
    added = slice(old.shape.words, shape.words)
    new.embedding.weight[added].mul_(0.2).add_(old.embedding.weight[UNKNOWN].cpu())
    new.softmax.weight.flatten(0, 1)[added] = 0
    new.softmax.bias.flatten()[added] = 0
    new.softmax.bias.flatten()[shape.words :] = -1e4  # the last class's empty places
    return new


@torch.no_grad()
def _rehearsals(network: CaptionNetwork, bank: Tensor, count: int) -> Examples:
    """Sentences drawn from the network itself stand in for the data that it was trained on."""
    photos, sentences = bank[torch.randint(len(bank), (count,))], list[list[int]]()
    for number, part in enumerate(photos.split(128)):
        sentences += _draw(network, part, (FORWARD, BACKWARD)[number % 2])
    return sentences, photos


def _draw(network: CaptionNetwork, photos: Tensor, direction: int) -> Sequence[list[int]]:
    seen = network.see(photos.to(network.no_photo.device))
    hidden = cell = seen.new_zeros(len(seen), network.shape.text)
    rows = torch.arange(len(seen), device=seen.device)
    words, sentences = torch.full_like(rows, BOUNDARY), [list[int]() for _ in seen]
    for _ in range(LONGEST):
        scores, hidden, cell = network.step(words, seen, hidden, cell, direction)
        shares = scores.exp().cumsum(1)
        words = (shares < torch.rand_like(shares[:, :1]) * shares[:, -1:]).sum(1)
        going = words != BOUNDARY
        rows, words, seen, hidden, cell = (t[going] for t in (rows, words, seen, hidden, cell))
        for row, word in zip(rows.tolist(), words.tolist(), strict=True):
            sentences[row].append(word)
        if not len(rows):
            break
    return sentences if direction == FORWARD else [each[::-1] for each in sentences]
