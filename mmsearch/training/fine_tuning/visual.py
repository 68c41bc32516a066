"""Fitting an Adaptation: a kernel ridge regression from the user's sentences to their photos.

The constants were chosen on parts of RSICD's training photos: benchmarks/ranking/fine_tuning.py.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.datasets.dataset import Dataset
from mmsearch.method import Reconstruction
from mmsearch.models.adaptation import (
    ROWS_AT_ONCE,
    Adaptation,
    AdaptationConfig,
    kernel,
    stems,
    word_features,
)
from mmsearch.models.scorer import Scorer

RIDGE, WORD_WEIGHT = 1.0, 0.25
STEP_SPREAD, HUBNESS_SHARPNESS = 0.6, 1.4  # against the spread of the model's own scores
MAIN_AXES = 20  # of the photos: variance beyond theirs is evened out
RARE = 0.02  # the share of the user's own sentences and photos that count as unlike the rest
FOREIGN = 0.05  # the share of the user's sentences that count as fitting no other of the photos
MOST_ANCHORS, MOST_WORDS = 2048, 8192
MOST_SAMPLES = 1024


@dataclass(frozen=True)
class Scored:
    photos: Tensor
    photo_bias: Tensor
    texts: list[str]
    sentences: Tensor
    sentence_bias: Tensor
    owners: Tensor  # each sentence's photo

    @classmethod
    def of(cls, scorer: Scorer, data: Dataset) -> "Scored":
        photos = scorer.encoder.cached_images(data.images)
        read = scorer.reconstruct(data.sentences, cache=True)
        bias, owners = torch.tensor(scorer.photo_bias(photos)), torch.tensor(data.image_index)
        sentences = torch.tensor(read.vectors), torch.tensor(read.bias)
        return cls(torch.tensor(photos), bias, data.sentences, *sentences, owners.long())

    def of_photos(self, numbers: Tensor) -> "Scored":
        renumbered = torch.full((len(self.photos),), -1)
        renumbered[numbers] = torch.arange(len(numbers))
        chosen = replace(self, photos=self.photos[numbers], photo_bias=self.photo_bias[numbers])
        owners = renumbered[self.owners]
        return replace(chosen, owners=owners).of_sentences((owners >= 0).nonzero()[:, 0])

    def of_sentences(self, numbers: Tensor) -> "Scored":
        texts = [self.texts[number] for number in numbers.tolist()]
        rest = (each[numbers] for each in (self.sentences, self.sentence_bias, self.owners))
        return Scored(self.photos, self.photo_bias, texts, *rest)

    def sample(self) -> "Scored":
        few = self.of_photos(torch.randperm(len(self.photos))[:MOST_SAMPLES])
        return few.of_sentences(torch.randperm(len(few.texts))[:MOST_SAMPLES])

    def scores(self, adaptation: Adaptation | None = None) -> Tensor:
        """[sentences, photos]."""
        read = Reconstruction(self.sentences.numpy(), self.sentence_bias.numpy())
        photos, bias = self.photos.numpy(), self.photo_bias.numpy()
        if adaptation:
            read, bias = (
                adaptation.adapt(self.texts, read),
                adaptation.adapt_photo_bias(photos, bias),
            )
        return torch.from_numpy(read.vectors @ photos.T + read.bias[:, None] + bias)


def fit_regression(data: Scored, everyday_words: set[str]) -> Adaptation:
    """Its strengths are still zero: strength.py sets them."""
    counts = Counter(word for text in data.texts for word in sorted(stems(text)))
    words = [word for word, _ in counts.most_common(MOST_WORDS)]
    rarity = torch.tensor([np.log((1 + len(data.texts)) / counts[word]) for word in words]).float()
    numbers = {word: number for number, word in enumerate(words)}
    new_words = [word for word in words if word not in everyday_words]
    center = data.photos.mean(0)
    targets = _whitened(data.photos - center)
    tensors = _regress(data, targets.double(), numbers, rarity) | {"center": center}

    few = data.sample()
    by_chance = few.photos.var(0).mean().sqrt().item()  # along a random direction
    spread = max(few.scores().std(1).mean().item(), by_chance, 1e-6)
    cosines = F.normalize(few.sentences) @ F.normalize(few.sentences).T
    nearest_of_others = cosines.masked_fill(few.owners[:, None] == few.owners, -1).amax(1)
    own = torch.arange(len(few.photos))[:, None] == few.owners
    sharpness = HUBNESS_SHARPNESS / spread
    fits = (sharpness * few.scores().masked_fill(own.T, -1)).logsumexp(1) / sharpness
    config = AdaptationConfig(
        words,
        new_words,
        alike=nearest_of_others.quantile(RARE).item(),
        sharpness=sharpness,
        foreign=fits.quantile(FOREIGN).item(),
    )
    steps, step_bias = Adaptation(config, tensors).steps(few.texts, few.sentences)
    length = STEP_SPREAD * spread / max((steps @ few.photos.T).std(1).mean().item(), 1e-6)
    sentences, bias = few.sentences + length * steps, few.sentence_bias + length * step_bias
    tensors |= {"photos": few.photos, "photo_bias": few.photo_bias}
    adaptation = Adaptation(config, tensors | {"sentences": sentences, "sentence_bias": bias})

    of_others = adaptation.sentence_scores(few.photos).masked_fill(own, -torch.inf)
    return adaptation.changed(
        length=length,
        sentence_hubness=adaptation.sentence_hubness(sentences, bias).mean().item(),
        photo_hubness=(adaptation.soft_maximum(of_others) + few.photo_bias).quantile(RARE).item(),
    )


def _regress(
    data: Scored, targets: Tensor, numbers: dict[str, int], rarity: Tensor
) -> dict[str, Tensor]:
    """Sentences are alike by their vectors and by their rare words. All are fitted through some."""
    distinct = torch.tensor(list({text: n for n, text in enumerate(data.texts)}.values()))
    chosen = data.of_sentences(distinct[torch.randperm(len(distinct))[:MOST_ANCHORS]])
    anchors = F.normalize(chosen.sentences)
    anchor_words = WORD_WEIGHT * word_features(chosen.texts, numbers, rarity)

    def likeness(part: Scored) -> Tensor:
        by_words = word_features(part.texts, numbers, rarity) @ anchor_words.T
        return (kernel(part.sentences, anchors) + by_words).double()

    gram = RIDGE * likeness(chosen) + 1e-4 * torch.eye(len(anchors))
    moments = targets.new_zeros(len(anchors), targets.shape[1])
    for rows in torch.arange(len(data.texts)).split(ROWS_AT_ONCE):
        features = likeness(part := data.of_sentences(rows))
        gram += features.T @ features
        moments += features.T @ targets[part.owners]
    pulls = torch.linalg.solve(gram, moments).float()
    return {
        "anchors": anchors,
        "anchor_pulls": pulls,
        "word_pulls": anchor_words.T @ pulls,
        "rarity": rarity,
    }


def _whitened(centered: Tensor) -> Tensor:
    """Else a sentence would learn only the few ways in which the photos differ most."""
    _, singular, axes = torch.linalg.svd(centered, full_matrices=False)
    variance = singular.square()
    return centered @ axes.T / (1 + variance / variance[:MAIN_AXES].mean().clamp(min=1e-12)) @ axes
