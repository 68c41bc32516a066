"""The second encoder of effort="deep". It errs differently from the first, which is its worth."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from mmsearch.arguments import warn
from mmsearch.encoders.base import DualEncoder
from mmsearch.encoders.hub import PinnedModel
from mmsearch.encoders.siglip import SHA256, Siglip, SiglipConfig
from mmsearch.encoders.towers import TowerShape
from mmsearch.errors import ModelError
from mmsearch.models.default.visual import Bank
from mmsearch.models.default.vocabulary import as_query
from mmsearch.photos.source import ImageSource

FILES = PinnedModel(
    repository="google/siglip2-large-patch16-256",
    revision="787800c8990e6f058423089178e718139608408c",
    sha256=dict(
        SHA256,
        **{"model.safetensors": "fa34f822f016dbb167d8d0e3a8af99b5e199aa28573360d4295252b9ec418e2a"},
    ),
    gigabytes=3.5,
    variable="MMSEARCH_LARGE_ENCODER",
)
LARGE = SiglipConfig(
    name=FILES.repository,
    identity=f"siglip-256:{FILES.sha256['model.safetensors'][:16]}:squash-bilinear",
    dimension=1024,
    side=256,
    vision=TowerShape(layers=24, heads=16, tokens=256),
    text=TowerShape(layers=24, heads=16, tokens=64),
    file=FILES.file,
)
# Vectors of COCO's training photos and captions, by `python -m benchmarks.ranking.large_banks`.
BANKS = Path(__file__).with_name("large_banks.safetensors")
# Chosen on validation data, by `python -m benchmarks.ranking.tune_deep`.
PHOTO_BIAS, SENTENCE_BIAS = 0.2, 0.5
_STORED = np.dtype("<f2")


class LargeEncoder:
    """Its look at a photo is the photo's vector."""

    def __init__(
        self, encoder: DualEncoder, *, sentence_bank: torch.Tensor, photo_bank: torch.Tensor
    ) -> None:
        self.encoder, self.identity = encoder, encoder.identity
        self.batch_size = encoder.batch_size
        self._sentences, self._photos = (
            Bank(b, encoder.device) for b in (sentence_bank, photo_bank)
        )

    def prepare(self, source: ImageSource) -> np.ndarray:
        return self.encoder.prepare(source)

    def look(self, pixels: np.ndarray) -> list[bytes]:
        return [row.astype(_STORED).tobytes() for row in self.encoder.encode_pixels(pixels)]

    def visual_scores(
        self, looks: Sequence[bytes], sentences: Sequence[str], *, cache: bool = False
    ) -> np.ndarray:
        """Of each look with the sentence in the same place, corrected for hubness."""
        photos = np.stack([np.frombuffer(look, _STORED) for look in looks]).astype(np.float32)
        distinct, places = np.unique(
            np.array([*map(as_query, sentences)], object), return_inverse=True
        )
        encode = self.encoder.cached_sentences if cache else self.encoder.encode_sentences
        queries = encode(list(distinct))
        bias = PHOTO_BIAS * self._sentences.hubness(photos)
        bias += SENTENCE_BIAS * self._photos.hubness(queries)[places]
        return np.einsum("pf,pf->p", photos, queries[places]) - bias


def load_large_encoder(device: torch.device) -> LargeEncoder | None:
    """None, with a warning, if its files cannot be had. A process asks for them only once."""
    if isinstance(loaded := _load(device), LargeEncoder):
        return loaded
    warn(f'effort="deep" goes on without its large encoder, and so ranks less well. {loaded}')
    return None


@cache
def _load(device: torch.device) -> LargeEncoder | str:
    try:
        for name in FILES.sha256:
            FILES.file(name)
    except ModelError as error:
        return str(error)
    return LargeEncoder(Siglip(device, config=LARGE), **load_file(BANKS))
