"""Any fixed-resolution SigLIP or SigLIP2, as a configuration of our own towers."""

from dataclasses import replace
from typing import Any

from PIL import Image

from mmsearch.encoders.model_folder import ModelFolder
from mmsearch.encoders.siglip import DEFAULT, SiglipConfig
from mmsearch.encoders.towers import TowerShape
from mmsearch.encoders.weights import NORM_EPSILON

# What our towers compute, which is also what a configuration means by leaving these out.
TOWER = {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": NORM_EPSILON, "vision_use_head": True}
PIXELS = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "do_normalize": True, "do_rescale": True}
FIRST_GENERATION = {"tokenizer.model": False, "spiece.model": True}  # by the tokenizer's file


def siglip_config(folder: ModelFolder) -> SiglipConfig | None:
    """None for a model that the towers cannot run."""
    if folder.config.get("model_type") != "siglip":
        return None
    vision, text = (folder.config.get(f"{tower}_config", {}) for tower in ("vision", "text"))
    tokenizer = next((name for name in FIRST_GENERATION if (folder.path / name).is_file()), None)
    usual = (
        _agrees(vision, TOWER) and _agrees(text, TOWER) and _agrees(folder.preprocessing, PIXELS)
    )
    if not usual or tokenizer is None or folder.weights[0].suffix != ".safetensors":
        return None
    side, digest = vision.get("image_size", 224), folder.digest()
    resample = Image.Resampling(folder.preprocessing.get("resample", Image.Resampling.BICUBIC))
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
