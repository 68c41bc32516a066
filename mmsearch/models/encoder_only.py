"""An encoder with no caption model. Its only score is the visual one, a plain cosine at first."""

import hashlib
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from mmsearch.encoders.base import DualEncoder
from mmsearch.errors import ModelError
from mmsearch.method import Reconstruction
from mmsearch.models.adaptation import Adaptations
from mmsearch.models.captioner import DEFAULT_CAPTIONER, Captioner, load_captioner
from mmsearch.models.checkpoint import Checkpoint
from mmsearch.models.scorer import Direction, Pairs, Scorer, WordGains


class EncoderScorer(Scorer):
    encoder: DualEncoder
    has_text_score = False
    rerank_depth = 16

    def __init__(
        self,
        encoder: DualEncoder,
        captioner: str = DEFAULT_CAPTIONER,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """With a `checkpoint`, it has been fine-tuned."""
        self.encoder, self.captioner_name, self.checkpoint = encoder, captioner, checkpoint
        self.adaptations = Adaptations.of(checkpoint)
        digest = hashlib.sha256(encoder.identity.encode()).hexdigest()[:12]
        self.id = checkpoint.id if checkpoint else f"encoder-{digest}"
        if captioner != DEFAULT_CAPTIONER:
            self.id += f"+{captioner}"

    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        return self.adaptations.photo_bias(vectors, np.zeros(len(vectors), np.float32))

    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        encode = self.encoder.cached_sentences if cache else self.encoder.encode_sentences
        plain = Reconstruction(encode(sentences), np.zeros(len(sentences), np.float32))
        return self.adaptations.reconstruct(sentences, plain)

    def captioner(self) -> Captioner:
        return load_captioner(self.captioner_name, self.encoder.device)

    def likelihoods(self, pairs: Pairs, direction: Direction = "both") -> NoReturn:
        raise self._lacks("has no text score", "Rank by the visual score, terms='I'")

    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains:
        return WordGains(self.split_words(sentence), None, None)

    def caption(
        self, vectors: np.ndarray, *, beam_size: int | None, direction: Direction
    ) -> NoReturn:
        raise self._lacks("writes no captions", 'Use caption(effort="deep")')

    def _lacks(self, what: str, instead: str) -> ModelError:
        return ModelError(
            f"The encoder {self.encoder.name} {what} without a caption model. {instead}, "
            'or fit one: mmsearch.train("default", DATASET_FOLDER, encoder=..., out=...).'
        )
