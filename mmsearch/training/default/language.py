"""Fitting the caption network, both directions at once."""

import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.datasets.dataset import Dataset
from mmsearch.encoders.base import DualEncoder
from mmsearch.models.default.network import BACKWARD, FORWARD, CaptionNetwork, NetworkShape
from mmsearch.models.default.vocabulary import MARKS, Vocabulary
from mmsearch.training.default.material import (
    CAPTIONS_A_STAND_IN,
    frequent_words,
    stand_ins,
    words_in_classes,
)
from mmsearch.training.default.settings import DefaultSettings
from mmsearch.training.epochs import Schedule, run_epochs, seeded

NO_PHOTO = -1
REAL_REPEATS, REAL_NOISE = 2, 0.5  # real pairs are few: each comes twice, with half the noise
WITHOUT_PHOTO = 0.05  # the share of captioned examples that train the prior instead


def new_network(
    encoder: DualEncoder, sentences: list[str], photos: Tensor, settings: DefaultSettings
) -> tuple[Vocabulary, CaptionNetwork]:
    """A network that starts from what the encoder knows of each word."""
    words = frequent_words(sentences, settings.min_count) or frequent_words(sentences, 1)
    vectors = torch.from_numpy(encoder.cached_sentences(words))
    shape = NetworkShape(len(MARKS) + len(words), encoder.dimension, text=settings.units)
    network = CaptionNetwork(shape, settings.dropout)
    order = words_in_classes(vectors, len(MARKS), network.softmax.size)
    centered = vectors[order] - vectors.mean(0)
    axes = torch.linalg.eigh(centered.T @ centered).eigenvectors[:, -shape.output :]
    axes = F.pad(axes, (shape.output - axes.shape[1], 0))  # a narrow encoder has fewer
    meanings = F.pad(F.normalize(centered @ axes), (0, 0, len(MARKS), 0))  # [words, output]
    softmax = network.softmax
    with torch.no_grad():
        network.photo_mean.copy_(photos.mean(0))
        network.embedding.weight.mul_(0.05).add_(4 * meanings)
        softmax.weight.flatten(0, 1)[: shape.words] = meanings
        softmax.classes.weight.copy_(softmax.weight.mean(1))
        network.photo.weight[shape.multimodal :] = 2 * axes.T
    return Vocabulary(MARKS + [words[number] for number in order]), network


def fit_language(
    encoder: DualEncoder,
    data: Dataset,
    validation: Dataset,
    text_only: list[list[str]],
    settings: DefaultSettings,
    seed: int,
    state_file: Path,
) -> tuple[Vocabulary, CaptionNetwork]:
    device, photos = encoder.device, torch.from_numpy(encoder.cached_images(data.images))
    every_sentence = data.sentences + [caption for group in text_only for caption in group]
    with seeded(seed, device):
        vocabulary, network = new_network(encoder, every_sentence, photos, settings)
    network.to(device)
    rich = [group for group in text_only if len(group) >= CAPTIONS_A_STAND_IN]
    absent = stand_ins(encoder, data, rich)
    vectors = torch.cat([photos, absent.expected])
    examples = list(zip(data.sentences, data.image_index, strict=True)) * REAL_REPEATS
    examples += [(s, len(photos) + n) for n, group in enumerate(rich) for s in group]
    examples += [(s, NO_PHOTO) for g in text_only if len(g) < CAPTIONS_A_STAND_IN for s in g]
    sentences = [vocabulary.encode(sentence) for sentence, _ in examples]
    owners = torch.tensor([owner for _, owner in examples])
    held_out = torch.from_numpy(encoder.cached_images(validation.images)[validation.image_index])
    held_out_words = [vocabulary.encode(sentence) for sentence in validation.sentences]

    def loss_of(batch: np.ndarray) -> Tensor:
        network.train()
        owner = owners[batch]
        noise = torch.where(owner < len(photos), REAL_NOISE, 1.0)
        misses = absent.misses[torch.randint(len(absent.misses), owner.shape)]
        seen = network.see(F.normalize(vectors[owner] + noise[:, None] * misses).to(device))
        blind = (owner == NO_PHOTO) | (torch.rand(len(batch)) < WITHOUT_PHOTO)
        seen = torch.where(blind[:, None].to(device), network.no_photo.to(seen), seen)
        return word_loss(network, [sentences[number] for number in batch], seen)

    def validate() -> float:
        return mean_word_loss(network, held_out_words, held_out)

    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, (0.9, 0.98), weight_decay=0.05, fused=True
    )
    schedule = Schedule(settings.epochs, settings.batch_size, 3, True, True, seed)
    run_epochs(optimizer, len(examples), loss_of, validate, schedule, state_file)
    return vocabulary, network.eval()


def mean_word_loss(network: CaptionNetwork, sentences: list[list[int]], photos: Tensor) -> float:
    seen = (network.eval().see(part.to(network.no_photo.device)) for part in photos.split(512))
    losses = [
        word_loss(network, sentences[at : at + 512], part).item()
        for at, part in zip(range(0, len(sentences), 512), seen, strict=True)
    ]
    return math.fsum(losses) / len(losses)


def word_loss(network: CaptionNetwork, sentences: list[list[int]], seen: Tensor) -> Tensor:
    """The joint loss of Wang et al., by the word: both directions' negative log-likelihood."""
    return -network.softmax.score(*read_both_ways(network, sentences, seen)).mean()


def read_both_ways(
    network: CaptionNetwork, sentences: list[list[int]], seen: Tensor
) -> tuple[Tensor, Tensor]:
    """What the softmax gets at each step, [tokens, output], and the word that comes next."""
    lengths = torch.tensor([len(words) + 1 for words in sentences])
    rows = torch.arange(len(sentences)).repeat_interleave(lengths).to(seen.device)
    contexts, targets = zip(*(network.read(sentences, w) for w in (FORWARD, BACKWARD)), strict=True)
    hidden = network.combine(torch.stack(contexts), F.embedding(rows, seen)).flatten(0, 1)
    return hidden, torch.cat(targets)
