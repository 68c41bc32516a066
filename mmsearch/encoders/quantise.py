"""From a tower's weights in floating point to those that int8.py runs.

Rounding alone ruins SigLIP's image tower. So each product is first rewritten, without changing
its result, until its input is even: a layer norm's scale moves into the weights, the input is
centred and smoothed by channel (SmoothQuant, Xiao et al. 2023), and blocks of channels are mixed
by a Hadamard matrix (QuaRot, Ashkboos et al. 2024).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.encoders.int8 import PEAK, mix
from mmsearch.encoders.towers import attend
from mmsearch.encoders.weights import NORM_EPSILON, Weights

VERSION = 1  # raise it whenever the result would differ, here or through calibration.py
# Without VNNI, x86 adds each pair of neighbouring products in 16 bits, and silently saturates.
# Every CPU gets weights within this limit, so that all of them compute the same vectors.
LARGEST_PAIR = (2**15 - 1) // 255
OUTLIER = 8  # times the median token's peak
QUIETEST_CHANNEL = 0.3  # of a lively one: what the samples never woke must not be magnified

Tensors = dict[str, Tensor]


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


def round_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers that cannot saturate, and each row's scale."""
    pairs = weight.unflatten(1, (-1, 2))
    # Inputs are never negative, so the weights of a pair add up only if they have one sign.
    sums, peaks = pairs.sum(2).abs().amax(1), weight.abs().amax(1)
    scale = torch.maximum(sums / (LARGEST_PAIR - 1), peaks / PEAK).clamp(min=1e-12)
    return (weight / scale[:, None]).round().to(torch.int8), scale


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
