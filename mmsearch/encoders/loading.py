"""From a name, a folder or a user's object to an encoder."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch

from mmsearch.encoders.adapter import OBJECT_PREFIX, ObjectEncoder
from mmsearch.encoders.base import DualEncoder
from mmsearch.encoders.model_folder import ModelFolder, open_folder
from mmsearch.encoders.pretrained import float_precision, pretrained_encoder
from mmsearch.encoders.siglip import DEFAULT, Siglip
from mmsearch.encoders.siglip_sizes import siglip_config
from mmsearch.errors import ModelError
from mmsearch.runtime.precision import requested_precision

HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")

# The encoders of folders and of the hub that are in use. One can take gigabytes.
_in_use: WeakValueDictionary[tuple[str, str, torch.device], DualEncoder] = WeakValueDictionary()


def load_encoder(source: Any, device: torch.device) -> DualEncoder:
    """A named encoder is made once for a device, and shared by every model that stands on it."""
    if isinstance(source, DualEncoder):
        return source
    if not isinstance(source, str | os.PathLike):
        return ObjectEncoder(source, device)
    if source == DEFAULT.name:
        return _default(device)
    name = os.fspath(source)
    if name.startswith(OBJECT_PREFIX):
        raise ModelError(
            f"The encoder {name.removeprefix(OBJECT_PREFIX)} is an object of your own, which "
            "cannot be loaded by name, nor on a cluster. Pass it as load_model(encoder=...), after "
            "the checkpoint's folder if there is one, and give that model as model=."
        )
    if name and (path := Path(name).expanduser()).is_dir():
        name = str(path.resolve())
    elif not HUB_NAME.fullmatch(name):
        raise ModelError(
            f"There is no encoder folder {name!r}. Pass as encoder= a folder that exists, or a "
            "name on the Hugging Face hub such as 'google/siglip2-large-patch16-256'."
        )
    folder = open_folder(name)
    key = (name, folder.digest(), device)
    if (encoder := _in_use.get(key)) is None:
        encoder = _in_use[key] = _of_folder(folder, device)
    return encoder


@cache
def _default(device: torch.device) -> Siglip:
    return Siglip(device)


def _of_folder(folder: ModelFolder, device: torch.device) -> DualEncoder:
    if (config := siglip_config(folder)) is None:
        return pretrained_encoder(folder, device)
    # int8 is known to rank as well as floating point only at the default size.
    in_int8 = config.identity == DEFAULT.identity or requested_precision() == "int8"
    return Siglip(device, None if in_int8 else float_precision(device), config)
