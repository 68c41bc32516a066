"""From a tower's weights in floating point to those that int8.py runs, kept in the cache folder.

Rounding alone ruins SigLIP's image tower. So each product is first rewritten, without changing
its result, until its input is even: a layer norm's scale moves into the weights, the input is
centred and smoothed by channel (SmoothQuant, Xiao et al. 2023), and blocks of channels are mixed
by a Hadamard matrix (QuaRot, Ashkboos et al. 2024).
"""

import hashlib
import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFilter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mmsearch.encoders.hub import remembered_sha256, sha256_of
from mmsearch.encoders.int8 import int8_layer, mix, round_weights
from mmsearch.encoders.towers import Layer, TowerShape, attend
from mmsearch.encoders.weights import NORM_EPSILON, Weights
from mmsearch.runtime.cache_folder import cache_folder
from mmsearch.runtime.progress import progress_bar

VERSION = 1  # raise it whenever the result would differ
OUTLIER = 8  # times the median token's peak
QUIETEST_CHANNEL = 0.3  # of a lively one: what the samples never woke must not be magnified
# With `sample_pictures`, these show how large each channel is. No user's data is used.
SAMPLE_SENTENCES = (
    "dog",
    "a red bicycle",
    "sunset over the sea",
    "two children are playing with a ball in a park",
    "a plate of pasta and a glass of wine on a wooden table next to a window",
    "screenshot of a train ticket, 12 march 2021",
    "eine frau mit hut wartet am bahnhof",
    "雪の中の猫",
)

logger = logging.getLogger(__name__)
Tensors = dict[str, Tensor]


def int8_layers(
    identity: str, weights: Callable[[], Weights], shape: TowerShape, samples: Callable[[], Tensor]
) -> list[Layer]:
    """`identity` names the tower's weights. `samples` gives inputs to its first layer."""
    key = hashlib.sha256(f"{identity} {VERSION}".encode()).hexdigest()[:16]
    if (path := _find(key)) is None:
        tensors = _quantise(weights, shape, samples())
        try:
            path = _write(key, tensors)
        except (OSError, SafetensorError) as error:
            logger.warning(
                "The encoder's int8 weights cannot be saved (%s), so every start takes seconds "
                "longer. Set MMSEARCH_CACHE to a folder that can be written.",
                error,
            )
            return [int8_layer(tensors, number, shape) for number in range(shape.layers)]
        del tensors
    return [int8_layer(_read_layer(path, number), number, shape) for number in range(shape.layers)]


def _quantise(weights: Callable[[], Weights], shape: TowerShape, x: Tensor) -> Tensors:
    tensors: Tensors = {}
    with progress_bar("Preparing the encoder", total=shape.layers, unit="layer") as bar:
        for number in range(shape.layers):
            # The file is mapped anew for each layer, so that one layer's pages are resident.
            layer, x = quantise_layer(weights().of_layer(number), shape.heads, x)
            tensors |= {f"{number}.{name}": tensor for name, tensor in layer.items()}
            bar.update()
    return tensors


def quantise_layer(weights: Weights, heads: int, x: Tensor) -> tuple[Tensors, Tensor]:
    """The layer's int8 form, and its output for the samples `x`, [samples, tokens, width]."""
    head_width = x.shape[-1] // heads
    qkv = [_after_norm(weights, "layer_norm1", f"self_attn.{part}_proj") for part in "qkv"]
    # Attention only averages the values, so mixing them here mixes its output for free.
    qkv[2] = mix(qkv[2][0].T, head_width).T, mix(qkv[2][1], head_width)
    project = torch.cat([weight for weight, _ in qkv]), torch.cat([bias for _, bias in qkv])
    out = mix(weights["self_attn.out_proj.weight"], head_width), weights["self_attn.out_proj.bias"]
    expand = _after_norm(weights, "layer_norm2", "mlp.fc1")
    down = mix(weights["mlp.fc2.weight"]), weights["mlp.fc2.bias"]

    before_attention = F.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON)
    query, key, value = F.linear(before_attention, *project).chunk(3, -1)
    attended = attend(query, key, value, heads)
    x = x + F.linear(attended, *out)
    before_mlp = F.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON)
    expanded = mix(F.gelu(F.linear(before_mlp, *expand), approximate="tanh"))
    products = {
        "project": _smoothed(*project, before_attention),
        "out": _rounded(*out, _typical(attended).mean(0)),
        "expand": _smoothed(*expand, before_mlp),
        "down": _rounded(*down, _typical(expanded).mean(0)),
    }
    tensors = {f"{name}.{part}": t for name, parts in products.items() for part, t in parts.items()}
    return tensors, x + F.linear(expanded, *down)


def _after_norm(weights: Weights, norm: str, name: str) -> tuple[Tensor, Tensor]:
    """The weight and bias of a product that also applies the layer norm's scale and shift."""
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return weight * weights[f"{norm}.weight"], bias + weight @ weights[f"{norm}.bias"]


def _smoothed(weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensors:
    """With the scale and shift of a layer norm that centres and evens out these inputs."""
    tokens = _typical(inputs)
    mean = tokens.mean(0)
    spread = (tokens - mean).pow(4).mean(0).pow(0.25)
    spread = spread.clamp(min=max(QUIETEST_CHANNEL * spread.quantile(0.75).item(), 1e-6))
    smooth = (spread / weight.square().mean(0).sqrt().clamp(min=1e-6)).sqrt()
    tensors = _rounded(mix(weight * smooth), bias + weight @ mean, torch.zeros_like(mean))
    return tensors | {"norm": torch.stack([1 / smooth, -mean / smooth])}


def _rounded(weight: Tensor, bias: Tensor, mean_input: Tensor) -> Tensors:
    """The bias takes up what rounding does to the mean input."""
    codes, scale = round_weights(weight)
    error = weight - codes * scale[:, None]
    return {"weight": codes, "scale": scale, "bias": bias + error @ mean_input}


def _typical(x: Tensor) -> Tensor:
    """[tokens, channels], without the few huge tokens, which would decide every statistic."""
    tokens = x.flatten(0, -2)
    peaks = tokens.abs().amax(1)
    return tokens[peaks <= OUTLIER * peaks.median()]


def _find(key: str) -> Path | None:
    """A file's name ends in its digest, since damage would give wrong vectors and no error."""
    with suppress(OSError):
        for path in sorted(cache_folder().glob(f"int8/{key}-*.safetensors")):
            if path.stem == f"{key}-{remembered_sha256(path)}":
                return path
            path.unlink()
    return None


def _read_layer(path: Path, number: int) -> Tensors:
    """Mapped anew, so that only this layer's pages are resident beside the packed copies."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(f"{number}.")}


def _write(key: str, tensors: Tensors) -> Path:
    folder = cache_folder() / "int8"
    folder.mkdir(exist_ok=True)
    partial = folder / f"{uuid.uuid4().hex}.partial"
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)
        return partial.replace(folder / f"{key}-{sha256_of(partial)}.safetensors")
    finally:
        partial.unlink(missing_ok=True)


def sample_pictures(side: int) -> np.ndarray:
    """uint8 [6, side, side, 3] of overlapping shapes, with photos' edges at every scale."""
    return np.stack([_dead_leaves(side, seed) for seed in range(6)])


def _dead_leaves(side: int, seed: int) -> np.ndarray:
    random, size = np.random.default_rng(seed), 2 * side
    palette = random.uniform(0, 255, (8, 1)) + random.normal(0, 40, (8, 3))
    image = Image.new("RGB", (size, size), "gray")
    draw = ImageDraw.Draw(image)
    radii = np.sort(size / 60 / random.uniform(1e-3, 1, 40 * 2**seed) ** 0.5)[::-1]
    for radius in radii:
        centre, reach = random.uniform(0, size, 2), radius * random.uniform(0.3, 1.5, 2)
        colour = (palette[random.integers(len(palette))] + random.normal(0, 15)).clip(0, 255)
        shape = draw.ellipse if random.random() < 0.6 else draw.rectangle
        shape([*(centre - reach), *(centre + reach)], fill=tuple(colour.astype(int)))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(seed % 3)).reduce(2))
    return (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
