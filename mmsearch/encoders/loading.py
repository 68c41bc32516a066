"""From a name, a folder or a user's object to an encoder."""

import os
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from PIL import Image

from mmsearch.encoders.adapter import OBJECT_PREFIX, Adapter, ObjectEncoder, Pretrained
from mmsearch.encoders.base import DualEncoder
from mmsearch.encoders.hub import ModelFolder, load_folder
from mmsearch.encoders.siglip import DEFAULT, Siglip, SiglipConfig
from mmsearch.encoders.towers import TowerShape
from mmsearch.encoders.weights import NORM_EPSILON
from mmsearch.errors import ModelError
from mmsearch.runtime.devices import DTYPES, choose_precision
from mmsearch.runtime.precision import requested_precision

HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@\w[\w.-]*)?")
# What our towers compute, which is also what a configuration means by leaving these out.
TOWER = {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": NORM_EPSILON, "vision_use_head": True}
PIXELS = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "do_normalize": True, "do_rescale": True}
FIRST_GENERATION = {"tokenizer.model": False, "spiece.model": True}  # by the tokenizer's file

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
    return load_folder(name, partial(_of_folder, device=device))


@cache
def _default(device: torch.device) -> Siglip:
    return Siglip(device)


def _of_folder(folder: ModelFolder, device: torch.device) -> DualEncoder:
    key = (folder.name, digest := folder.digest(), device)
    if (encoder := _in_use.get(key)) is not None:
        return encoder
    usual = choose_precision(device)
    floating = "fp32" if usual == "int8" else usual
    if config := _siglip_config(folder):
        # int8 is known to rank as well as floating point only at the default size.
        in_int8 = config.identity == DEFAULT.identity or requested_precision() == "int8"
        encoder = Siglip(device, usual if in_int8 else floating, config)
    else:
        inner = Pretrained(folder, device, DTYPES[floating])
        encoder = Adapter(inner, folder.name, f"{folder.config['model_type']}:{digest}", device)
        encoder.precision = floating
    return _in_use.setdefault(key, encoder)


def _siglip_config(folder: ModelFolder) -> SiglipConfig | None:
    """Any SigLIP of fixed resolution runs on our own towers. None for other models."""
    if folder.config.get("model_type") != "siglip":
        return None
    vision, text = (folder.config.get(f"{tower}_config", {}) for tower in ("vision", "text"))
    tokenizer = next((name for name in FIRST_GENERATION if (folder.path / name).is_file()), None)
    pixels = folder.preprocessing()
    usual = _agrees(vision, TOWER) and _agrees(text, TOWER) and _agrees(pixels, PIXELS)
    if not usual or tokenizer is None or folder.weights[0].suffix != ".safetensors":
        return None
    side, digest = vision.get("image_size", 224), folder.digest()
    resample = Image.Resampling(pixels.get("resample", Image.Resampling.BICUBIC))
    treatment = f"{digest}:squash-{resample.name.lower()}"
    if DEFAULT.identity.endswith(treatment):
        return replace(DEFAULT, name=folder.name, file=folder.path.joinpath)
    return SiglipConfig(
        name=folder.name,
        identity=f"siglip-{side}:{treatment}",
        dimension=vision.get("hidden_size", 768),
        side=side,
        vision=_shape(vision, (side // vision.get("patch_size", 16)) ** 2),
        text=_shape(text, text.get("max_position_embeddings", 64)),
        file=folder.path.joinpath,
        weights=tuple(path.name for path in folder.weights),
        tokenizer=tokenizer,
        first_generation=FIRST_GENERATION[tokenizer],
        resample=resample,
    )


def _agrees(config: dict[str, Any], expected: dict[str, Any]) -> bool:
    return all(config.get(name, value) == value for name, value in expected.items())


def _shape(tower: dict[str, Any], tokens: int) -> TowerShape:
    layers, heads = (tower.get(f"num_{name}", 12) for name in ("hidden_layers", "attention_heads"))
    return TowerShape(layers, heads, tokens)
