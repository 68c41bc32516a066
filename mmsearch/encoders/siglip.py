"""SigLIP2 B/16: photos and sentences to unit vectors in one space."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor

from mmsearch.devices import choose_dtype
from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.hub import hub_file
from mmsearch.encoders.towers import ImageTower, TextTower, Weights

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"


class Siglip(ImageEncoder):
    name = "siglip2"
    identity = "siglip2-base-patch16-224:612923381c76ec5a:squash-bilinear"
    dimension = 768
    side = 224

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def _weights(self, prefix: str) -> Weights:
        tensors = load_file(hub_file(REPOSITORY, REVISION, "model.safetensors"))
        return Weights(tensors, prefix, self.device, choose_dtype(self.device))

    @cached_property
    def _image_tower(self) -> ImageTower:
        return ImageTower(self._weights("vision_model"))

    @cached_property
    def _text_tower(self) -> TextTower:
        return TextTower(self._weights("text_model"))

    @cached_property
    def _tokenizer(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(str(hub_file(REPOSITORY, REVISION, "tokenizer.model")))

    @torch.inference_mode()
    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return self._image_tower(torch.from_numpy(pixels).to(self.device)).cpu().numpy()

    @torch.inference_mode()
    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        tokens = torch.zeros(len(sentences), 64, dtype=torch.int64)
        for row, sentence in zip(tokens, sentences):
            ids = [*self._tokenizer.encode(" ".join(sentence.lower().split()))[:63], 1]
            row[: len(ids)] = torch.tensor(ids)
        return torch.cat([self._text_tower(batch) for batch in tokens.split(16)]).cpu().numpy()
