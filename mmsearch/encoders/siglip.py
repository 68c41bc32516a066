"""SigLIP2 B/16: photos and sentences to unit vectors in one space."""

import os
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from mmsearch.devices import choose_dtype, in_batches
from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.cache import cached_vectors
from mmsearch.encoders.hub import checked_file, hub_file
from mmsearch.encoders.towers import ImageTower, TextTower, Weights
from mmsearch.errors import ModelError

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SHA256 = {
    "model.safetensors": "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    "tokenizer.model": "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
}
TOKENS, END = 64, 1


class Siglip(ImageEncoder):
    name = "siglip2"
    identity = f"siglip2-base-patch16-224:{SHA256['model.safetensors'][:16]}:squash-bilinear"
    dimension = 768
    side = 224

    def __init__(self, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self.device, self.dtype = device, dtype or choose_dtype(device)
        self._image_tower: ImageTower | None = None
        self._text: tuple[SentencePieceProcessor, TextTower] | None = None
        self._loading = threading.Lock()

    @torch.inference_mode()
    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        with self._loading:
            tower = self._image_tower = self._image_tower or ImageTower(self._weights("vision"))
        batch = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
        if self.device.type == "cuda":
            batch = batch.pin_memory()
        return in_batches(
            lambda part: tower(part.to(self.device, non_blocking=part.is_pinned())),
            batch,
            self.batch_size,
        ).numpy()

    @torch.inference_mode()
    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """float32 [sentences, dimension], of unit length."""
        if not sentences:
            return np.zeros((0, self.dimension), np.float32)
        with self._loading:
            tokenizer, tower = self._text = self._text or self._load_text()
        return in_batches(tower, tokenize(tokenizer, sentences), 2 * self.batch_size).numpy()

    def cached_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """`encode_sentences` through the feature cache."""
        return cached_vectors(self.identity, [*map(_plain, sentences)], self.encode_sentences)

    def _load_text(self) -> tuple[SentencePieceProcessor, TextTower]:
        tokenizer = SentencePieceProcessor(model_proto=model_file("tokenizer.model").read_bytes())
        # The table gets a mapping of its own, so that the layers' pages are freed after loading.
        table = self._weights("text").stored("embeddings.token_embedding.weight")
        return tokenizer, TextTower(self._weights("text"), table)

    def _weights(self, tower: str) -> Weights:
        path = model_file("model.safetensors")
        try:
            return Weights(load_file(path), f"{tower}_model", self.device, self.dtype)
        except (OSError, SafetensorError) as error:
            raise ModelError(
                f"The encoder's weights are damaged ({error}). "
                f"Delete {path.resolve()} and they will be downloaded again."
            ) from error


def model_file(name: str) -> Path:
    """From the folder that MMSEARCH_ENCODER names, or else from the hub."""
    if folder := os.environ.get("MMSEARCH_ENCODER"):
        return checked_file(Path(folder).expanduser() / name, SHA256[name], REPOSITORY)
    otherwise = f"Or copy {' and '.join(SHA256)} to a folder and name it in MMSEARCH_ENCODER."
    return hub_file(REPOSITORY, REVISION, name, otherwise=otherwise)


def tokenize(tokenizer: SentencePieceProcessor, sentences: Sequence[str]) -> Tensor:
    """As in SigLIP2's training: lower case, padded to exactly 64 tokens, and no mask."""
    tokens = np.zeros((len(sentences), TOKENS), np.int64)
    for row, sentence in zip(tokens, sentences, strict=True):
        pieces = tokenizer.encode(_plain(sentence))
        if len(pieces) >= TOKENS:
            warnings.warn(
                f"A sentence was shortened: the encoder reads only its first {TOKENS - 1} word "
                "pieces, about 50 words. Put what matters first.",
                stacklevel=2,
            )
        pieces = [*pieces[: TOKENS - 1], END]
        row[: len(pieces)] = pieces
    return torch.from_numpy(tokens)


def _plain(sentence: str) -> str:
    return " ".join(sentence.lower().split())
