"""SigLIP: photos and sentences to unit vectors in one space."""

import string
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from mmsearch.encoders import regions, towers
from mmsearch.encoders.base import DualEncoder, plain_text
from mmsearch.encoders.hub import PinnedModel
from mmsearch.encoders.int8 import one_at_a_time
from mmsearch.encoders.kernels import Operation
from mmsearch.encoders.quantise import SAMPLE_SENTENCES, int8_layers, sample_pictures
from mmsearch.encoders.towers import Layer, Tower, TowerShape
from mmsearch.encoders.weights import Weights
from mmsearch.errors import ModelError
from mmsearch.index.regions import ROW_BYTES, has_regions
from mmsearch.runtime import forks
from mmsearch.runtime.devices import DTYPES, blaming_gpu, choose_precision, in_batches
from mmsearch.runtime.precision import Precision

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SHA256 = {
    "model.safetensors": "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    "tokenizer.model": "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
}
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class SiglipConfig:
    name: str
    identity: str
    dimension: int
    side: int
    vision: TowerShape
    text: TowerShape
    file: Callable[[str], Path]  # finds the files named below
    weights: tuple[str, ...] = ("model.safetensors",)
    tokenizer: str = "tokenizer.model"
    first_generation: bool = False  # which reads no punctuation, and pads with its end mark
    resample: Image.Resampling = Image.Resampling.BILINEAR


def model_file(name: str) -> Path:
    """The default encoder's: from the folder that MMSEARCH_ENCODER names, or else from the hub."""
    return PinnedModel(REPOSITORY, REVISION, SHA256, 1.5, "MMSEARCH_ENCODER").file(name)


DEFAULT = SiglipConfig(
    name="siglip2",
    identity=f"siglip2-base-patch16-224:{SHA256['model.safetensors'][:16]}:squash-bilinear",
    dimension=768,
    side=224,
    vision=TowerShape(layers=12, heads=12, tokens=196),
    text=TowerShape(layers=12, heads=12, tokens=64),
    file=model_file,
)


class Siglip(DualEncoder):
    def __init__(
        self,
        device: torch.device,
        precision: Precision | None = None,
        config: SiglipConfig = DEFAULT,
    ) -> None:
        self.device, self.config = device, config
        self.precision = precision or choose_precision(device)
        self.name, self.identity = config.name, config.identity
        self.dimension, self.side, self.resample = config.dimension, config.side, config.resample
        self._image_tower: Tower | None = None
        self._text: tuple[SentencePieceProcessor, Tower] | None = None
        self._regions: tuple[Operation, Operation] | None = None
        self._loading = forks.Lock()

    @property
    def batch_size(self) -> int:
        """In int8 each core takes a photo, and the last ones of a batch leave some idle."""
        busy = 4 * torch.get_num_threads() if self.precision == "int8" else 0
        return max(super().batch_size, busy)

    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return self._see(pixels, self.image_tower())

    def encode_with_regions(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if not has_regions(self.identity):
            return super().encode_with_regions(pixels)
        tower = self.image_tower()
        with self._loading, blaming_gpu(self.device), torch.inference_mode():
            head, pack = self._regions = self._regions or (
                self.patch_head(),
                regions.region_packer(self.device),
            )

        def see(batch: Tensor) -> Tensor:
            tokens = tower.tokens(batch)
            return torch.cat([tower.vectors(tokens).view(torch.uint8), pack(head(tokens))], 1)

        vectors, rows = np.split(self._see(pixels, see), [-ROW_BYTES], axis=1)
        return vectors.copy().view(np.float32), rows.copy()

    @torch.inference_mode()
    def image_tower(self) -> Tower:
        with self._loading, blaming_gpu(self.device):
            self._image_tower = self._image_tower or self._load_image_tower()
            return self._image_tower

    def patch_head(self) -> Operation:
        return regions.patch_head(self._weights("vision"), int8=self.precision == "int8")

    @torch.inference_mode()
    def _see(self, pixels: np.ndarray, see: Operation) -> np.ndarray:
        batch = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
        if self.device.type == "cuda":
            batch = batch.pin_memory()
        return self._run(
            lambda part: see(part.to(self.device, non_blocking=part.is_pinned())),
            batch,
            self.batch_size,
        )

    @torch.inference_mode()
    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        if not sentences:
            return np.zeros((0, self.dimension), np.float32)
        with self._loading, blaming_gpu(self.device):
            tokenizer, tower = self._text = self._text or self._load_text()
        tokens = tokenize(tokenizer, sentences, self.config)
        return self._run(tower, tokens, 2 * self.batch_size)

    def _run(self, tower: Callable[[Tensor], Tensor], rows: Tensor, batch_size: int) -> np.ndarray:
        if self.precision == "int8":
            return one_at_a_time(tower, rows).numpy()
        return in_batches(tower, rows, batch_size).numpy()

    def _load_image_tower(self) -> Tower:
        shape, embed = self.config.vision, towers.patch_embedding(self._weights("vision"))

        def samples() -> Tensor:
            return embed(torch.from_numpy(sample_pictures(self.side)))

        layers = self._layers("vision", shape, samples)
        return Tower(embed, layers, towers.attention_pooling(self._weights("vision"), shape.heads))

    def _load_text(self) -> tuple[SentencePieceProcessor, Tower]:
        shape, path = self.config.text, self.config.file(self.config.tokenizer)
        try:
            tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())
        except (OSError, RuntimeError) as error:
            raise _damaged(path, error) from error
        # The table gets a mapping of its own, so that the layers' pages are freed after loading.
        table = self._weights("text").stored("embeddings.token_embedding.weight")
        embed = towers.token_embedding(self._weights("text"), table)

        def samples() -> Tensor:
            return embed(tokenize(tokenizer, SAMPLE_SENTENCES, self.config))

        layers = self._layers("text", shape, samples)
        pool = towers.last_token_pooling(self._weights("text"))
        return tokenizer, Tower(embed, layers, pool, pools_last_token=True)

    def _layers(self, tower: str, shape: TowerShape, samples: Callable[[], Tensor]) -> list[Layer]:
        if self.precision == "int8":
            weights = partial(self._weights, tower)
            return int8_layers(f"{self.identity} {tower}", weights, shape, samples)
        stored = self._weights(tower)
        return [towers.float_layer(stored.of_layer(n), shape.heads) for n in range(shape.layers)]

    def _weights(self, tower: str) -> Weights:
        tensors: dict[str, Tensor] = {}
        for path in map(self.config.file, self.config.weights):
            try:
                tensors |= load_file(path)
            except (OSError, SafetensorError) as error:
                raise _damaged(path, error) from error
        return Weights(tensors, f"{tower}_model", self.device, DTYPES[self.precision])


def tokenize(
    tokenizer: SentencePieceProcessor, sentences: Sequence[str], config: SiglipConfig
) -> Tensor:
    """As in SigLIP's training: lower case, padded to exactly the tower's length, and no mask."""
    length, end = config.text.tokens, tokenizer.eos_id()
    if config.first_generation:
        sentences = [sentence.translate(NO_PUNCTUATION) for sentence in sentences]
    tokens = np.full((len(sentences), length), end if config.first_generation else 0, np.int64)
    for row, sentence in zip(tokens, sentences, strict=True):
        pieces = tokenizer.encode(plain_text(sentence))
        if len(pieces) >= length:
            warnings.warn(
                f"A sentence was shortened: the encoder reads only its first {length - 1} word "
                f"pieces, about {0.8 * (length - 1):.0f} words. Put what matters first.",
                stacklevel=2,
            )
        pieces = [*pieces[: length - 1], end]
        row[: len(pieces)] = pieces
    return torch.from_numpy(tokens)


def _damaged(path: Path, error: Exception) -> ModelError:
    return ModelError(f"{path.resolve()} is damaged ({error}). Delete it, and download it again.")
