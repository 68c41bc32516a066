"""The shipped model: the papers' method on a frozen SigLIP2. docs/ranking.md has the formulas."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.siglip import Siglip
from mmsearch.errors import ModelError
from mmsearch.models.checkpoint import Checkpoint
from mmsearch.models.default.likelihood import WordScores, word_scores
from mmsearch.models.default.network import BACKWARD, FORWARD, CaptionNetwork, NetworkShape
from mmsearch.models.default.visual import Bank, Correction
from mmsearch.models.default.vocabulary import UNKNOWN, Vocabulary, split_words
from mmsearch.models.default.writing import write
from mmsearch.models.scorer import (
    Direction,
    Likelihoods,
    Pairs,
    Reconstruction,
    Scorer,
    WordGains,
)

DIRECTIONS = {"forward": (FORWARD,), "backward": (BACKWARD,), "both": (FORWARD, BACKWARD)}


@dataclass(frozen=True)
class Fusion:
    """The few numbers that are fitted on validation data."""

    sharpness: float = 50.0
    photo_bias: float = 0.4
    sentence_bias: float = 0.4
    text_weight: float = 0.0005
    rerank_depth: int = 16


class DefaultScorer(Scorer):
    encoder: Siglip

    def __init__(self, checkpoint: Checkpoint, encoder: ImageEncoder) -> None:
        if not isinstance(encoder, Siglip):
            raise ModelError(f"The default recipe stands on siglip2, not on {encoder.name}.")
        config, tensors, device = checkpoint.config, checkpoint.tensors, encoder.device
        self.id, self.encoder = checkpoint.id, encoder
        self.fusion = Fusion(**config["fusion"])
        self.rerank_depth = self.fusion.rerank_depth
        self.vocabulary = Vocabulary(config["words"])
        with torch.random.fork_rng([]):  # initialising would draw the application's random numbers
            self.network = CaptionNetwork(NetworkShape(**config["network"]))
            self.correction = Correction(encoder.dimension)
        parts = nn.ModuleDict({"network": self.network, "correction": self.correction})
        parts.load_state_dict({name: tensors[name] for name in parts.state_dict()})
        parts.to(device).eval().requires_grad_(False)
        self.sentence_bank = Bank(tensors["sentence_bank"], self.fusion.sharpness, device)
        self.photo_bank = Bank(tensors["photo_bank"], self.fusion.sharpness, device)

    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        return -self.fusion.photo_bias * self.sentence_bank.nearness(vectors)

    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        encode = self.encoder.cached_sentences if cache else self.encoder.encode_sentences
        plain = torch.from_numpy(encode([as_query(sentence) for sentence in sentences]))
        vectors = self.correction(plain.to(self.encoder.device)).cpu().numpy()
        return Reconstruction(
            vectors, -self.fusion.sentence_bias * self.photo_bank.nearness(vectors)
        )

    def typical_queries(self) -> np.ndarray:
        return self.sentence_bank.vectors.cpu().numpy()

    @torch.inference_mode()
    def likelihoods(self, pairs: Pairs, direction: Direction = "both") -> Likelihoods:
        sentences = [self.vocabulary.encode(sentence) for sentence in pairs.sentences]
        likelihood, text = np.zeros((2, len(pairs.photo_index)), np.float32)
        ways = DIRECTIONS[direction]
        for scores in word_scores(
            self.network, pairs.vectors, sentences, pairs.photo_index, pairs.sentence_index, ways
        ):
            scores.add_to(likelihood, scores.likelihood / len(ways))
            scores.add_to(text, self._gains(scores) / len(ways))
        return Likelihoods(likelihood, text, np.full_like(text, self.fusion.text_weight))

    @torch.inference_mode()
    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains:
        first, words = np.zeros(1, np.int64), self.vocabulary.encode(sentence)
        both = word_scores(self.network, vector[None], [words], first, first, DIRECTIONS["both"])
        forward, backward = (self._gains(each)[:-1, 0].cpu().numpy() for each in both)
        return WordGains(split_words(sentence), forward, backward[::-1])

    @torch.inference_mode()
    def caption(
        self, vectors: np.ndarray, *, beam_size: int | None, direction: Direction
    ) -> list[str]:
        photos = torch.tensor(vectors, device=self.encoder.device)
        found = write(self.network, photos, DIRECTIONS[direction][0], beam_size or 3)
        return [self.vocabulary.decode(each[0]) for each in found]

    def _gains(self, scores: WordScores) -> Tensor:
        return (scores.likelihood - scores.prior) * (scores.word != UNKNOWN)[:, None]


def as_query(sentence: str) -> str:
    """One spelling of what is typed in several. SigLIP2 also ranks better without a full stop."""
    plain = unicodedata.normalize("NFC", sentence).replace("\ufeff", "").strip()
    return plain.rstrip(". ") or plain
