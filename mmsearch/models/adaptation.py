"""What fine-tuning adds to the visual score. docs/training.md explains it.

It acts only on sentences and photos that resemble the user's, so all others keep their scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.method import Reconstruction
from mmsearch.models.checkpoint import Checkpoint
from mmsearch.models.default.vocabulary import split_words

KERNEL_SHARPNESS = 1.5
GATE_WIDTH = 0.1  # of cosine, over which the adaptation fades out
SENTENCE_HUBNESS, PHOTO_HUBNESS = 0.9, 0.5
FOREIGN_WIDTH, MOST_LIFT = 0.5, 2.0  # of hubness, times its sharpness
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class AdaptationConfig:
    words: Sequence[str]  # the stems in the user's captions
    new_words: Sequence[str]  # those that are not everyday English
    alike: float  # a sentence this near to one of the user's is adapted in full
    sharpness: float  # of the soft maximum that measures hubness
    foreign: float  # a sentence with less hubness among the user's photos is about other things
    length: float = 1.0  # of what is added to a sentence's vector
    sentence_hubness: float = 0.0  # that of a typical sentence of the user's
    photo_hubness: float = 0.0  # that of the user's least common photos
    level: float = 0.0  # keeps a true match's score, and so its confidence, where it was
    strength: float = 0.0  # for a sentence that is like the user's
    new_word_strength: float = 0.0  # for one of new words alone


@dataclass(frozen=True, eq=False)
class Adaptation:
    config: AdaptationConfig
    tensors: Mapping[str, Tensor]
    # anchors [a, features]: the user's sentences; anchor_pulls, word_pulls: where each draws a
    # query to; rarity [words]; center: the mean photo; photos and sentences, with photo_bias
    # and sentence_bias: samples of the user's, to measure hubness against.

    def changed(self, **numbers: Any) -> "Adaptation":
        return Adaptation(replace(self.config, **numbers), self.tensors)

    def adapt(self, sentences: Sequence[str], base: Reconstruction) -> Reconstruction:
        vectors, bias, sharpness = base.vectors.copy(), base.bias.copy(), self.config.sharpness
        for start in range(0, len(sentences), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            old, old_bias = torch.tensor(vectors[rows]), torch.tensor(bias[rows])
            step, step_bias = self.steps(sentences[rows], old)
            hubness = self.sentence_hubness(old + step, old_bias + step_bias)
            step_bias += self.config.level
            lift = (self.config.sentence_hubness - hubness).clamp(max=MOST_LIFT / sharpness)
            step_bias += SENTENCE_HUBNESS * lift
            weight = self._weights(sentences[rows], old, old_bias)
            vectors[rows] += (weight[:, None] * step).numpy()
            bias[rows] += (weight * step_bias).numpy()
        return Reconstruction(vectors, bias)

    def adapt_photo_bias(self, vectors: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """A photo that many of the user's sentences would find loses a little."""
        if not len(vectors) or not self.config.strength:
            return bias
        parts = torch.from_numpy(np.require(vectors, np.float32, ["C", "W"])).split(ROWS_AT_ONCE)
        hubness = torch.cat([self.soft_maximum(self.sentence_scores(part)) for part in parts])
        excess = np.maximum(hubness.numpy() + bias - self.config.photo_hubness, 0)
        return bias - self.config.strength * PHOTO_HUBNESS * excess

    def steps(self, sentences: Sequence[str], vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Towards the photos of like sentences; and the bias that leaves the mean photo's score."""
        own = self.tensors
        pull = kernel(vectors, own["anchors"]) @ own["anchor_pulls"]
        pull += word_features(sentences, self._numbers, own["rarity"]) @ own["word_pulls"]
        step = self.config.length * F.normalize(pull)
        return step, -step @ own["center"]

    def sentence_hubness(self, vectors: Tensor, bias: Tensor) -> Tensor:
        own = self.tensors
        return self.soft_maximum(vectors @ own["photos"].T + own["photo_bias"]) + bias

    def sentence_scores(self, photos: Tensor) -> Tensor:
        return photos @ self.tensors["sentences"].T + self.tensors["sentence_bias"]

    def soft_maximum(self, scores: Tensor) -> Tensor:
        return (self.config.sharpness * scores).logsumexp(1) / self.config.sharpness

    def shares_of_new_words(self, sentences: Sequence[str]) -> Tensor:
        """Among each sentence's telling words, for which the longer ones stand."""
        new_words, shares = set(self.config.new_words), []
        for words in map(stems, sentences):
            telling = {word for word in words if len(word) > 3 or word in new_words}
            shares.append(len(telling & new_words) / max(len(telling), 1))
        return torch.tensor(shares)

    def _weights(self, sentences: Sequence[str], vectors: Tensor, bias: Tensor) -> Tensor:
        """Like wording is not enough: adapted, a sentence on other things would outscore all."""
        nearest = (F.normalize(vectors) @ self.tensors["anchors"].T).amax(1)
        alike = ((nearest - self.config.alike) / GATE_WIDTH + 1).clamp(0, 1)
        lead = (self.sentence_hubness(vectors, bias) - self.config.foreign) * self.config.sharpness
        alike *= (lead / FOREIGN_WIDTH + 1).clamp(0, 1)
        new = self.config.new_word_strength * self.shares_of_new_words(sentences)
        return torch.maximum(self.config.strength * alike, new)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.config.words)}


def stems(sentence: str) -> set[str]:
    return {word.removesuffix("'s").removesuffix("s") for word in split_words(sentence)}


def kernel(vectors: Tensor, anchors: Tensor) -> Tensor:
    return (KERNEL_SHARPNESS * (F.normalize(vectors) @ anchors.T - 1)).exp()


def word_features(sentences: Sequence[str], numbers: Mapping[str, int], rarity: Tensor) -> Tensor:
    """TF-IDF of unit length, [sentences, words]."""
    features = torch.zeros(len(sentences), len(rarity))
    for row, sentence in zip(features, sentences, strict=True):
        known = [numbers[word] for word in stems(sentence) if word in numbers]
        row[known] = rarity[known]
    return F.normalize(features)


class Adaptations(tuple[Adaptation, ...]):
    """A model's: one for each time that it was fine-tuned, in order."""

    @classmethod
    def of(cls, checkpoint: Checkpoint | None) -> "Adaptations":
        if checkpoint is None:
            return cls()
        return cls(
            Adaptation(AdaptationConfig(**config), checkpoint.part(f"adaptation_{number}"))
            for number, config in enumerate(checkpoint.config.get("adaptations", []))
        )

    def reconstruct(self, sentences: Sequence[str], base: Reconstruction) -> Reconstruction:
        for each in self:
            base = each.adapt(sentences, base)
        return base

    def photo_bias(self, vectors: np.ndarray, bias: np.ndarray) -> np.ndarray:
        for each in self:
            bias = each.adapt_photo_bias(vectors, bias)
        return bias


def with_adaptation(checkpoint: Checkpoint, new: Adaptation) -> Checkpoint:
    earlier: list[Any] = checkpoint.config.get("adaptations", [])
    config = checkpoint.config | {"adaptations": [*earlier, asdict(new.config)]}
    tensors = {f"adaptation_{len(earlier)}.{name}": each for name, each in new.tensors.items()}
    return Checkpoint(checkpoint.id, config, checkpoint.tensors | tensors)
