"""Encoders by name, one of each for a device, shared by every model that stands on it."""

from functools import cache

import torch

from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.cnn import ARCHITECTURES, Cnn
from mmsearch.encoders.siglip import Siglip
from mmsearch.errors import ModelError

ENCODERS = (Siglip.name, *ARCHITECTURES)


@cache
def load_encoder(name: str, device: torch.device) -> ImageEncoder:
    if name == Siglip.name:
        return Siglip(device)
    if name in ARCHITECTURES:
        return Cnn(name, device)
    if name.endswith("-tuned"):
        raise ModelError(
            f"The encoder {name} exists only in the checkpoint that it was fine-tuned with. "
            "Pass that checkpoint as model=, and encode on this machine."
        )
    raise ModelError(f"Unknown encoder {name!r}. Use one of {', '.join(ENCODERS)}.")
