"""The user's photos and captions, as the model that is being fine-tuned sees them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.adaptation import Adaptation
from mmsearch.models.scorer import Reconstruction, Scorer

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
