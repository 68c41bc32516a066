"""Encoders by name, one of each for a device, shared by every model that stands on it."""

from functools import cache

import torch

from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.siglip import DEFAULT, Siglip
from mmsearch.errors import ModelError

ENCODERS = (DEFAULT.name,)


@cache
def load_encoder(name: str, device: torch.device) -> ImageEncoder:
    if name == DEFAULT.name:
        return Siglip(device)
    raise ModelError(f"Unknown encoder {name!r}. Use one of {', '.join(ENCODERS)}.")
