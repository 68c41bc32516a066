"""Transformer layers whose matrix products run in 8-bit integers, on oneDNN's kernels.

Inputs are scaled by their own peaks, so a layer takes one photo or sentence at a time: a vector
then cannot depend on its batch. quantise.py makes the weights.
"""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.encoders.int8_kernels import ZERO_POINT, fastest_kernel
from mmsearch.encoders.towers import Layer, TowerShape
from mmsearch.encoders.weights import NORM_EPSILON

BLOCK = 64
PEAK = 127  # inputs become bytes from 1 to 255


def int8_layer(tensors: Mapping[str, Tensor], number: int, shape: TowerShape) -> Layer:
    project, out, expand, down = (
        _Product(tensors, f"{number}.{name}", shape.tokens, gelu=name == "expand")
        for name in ("project", "out", "expand", "down")
    )
    return Layer(
        shape.heads,
        project=project.after_norm,
        add_attention=out.add_to,  # the values' weights already mix each head
        expand=expand.after_norm,
        add_mlp=lambda x, expanded: down.add_to(x, mix(expanded)),
    )


def mix(x: Tensor, within: int | None = None) -> Tensor:
    """Rotate blocks of channels, which spreads a few large values over many, so all keep bits.

    No block crosses a multiple of `within`. The rotation is its own inverse.
    """
    rotation = _hadamard(math.gcd(BLOCK, within or x.shape[-1]))
    return (x.reshape(-1, len(rotation)) @ rotation).view(x.shape)


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1], [1, -1]]), _hadamard(size // 2)) / math.sqrt(2)


class _Product:
    def __init__(self, tensors: Mapping[str, Tensor], name: str, tokens: int, gelu: bool) -> None:
        # Copies, so that the file's pages are let go of.
        scale, self._bias = (tensors[f"{name}.{part}"].clone() for part in ("scale", "bias"))
        norm = tensors.get(f"{name}.norm")
        self._norm = (None, None) if norm is None else norm.clone().unbind()
        fused = None if norm is None else self._bias
        self._multiply = fastest_kernel(tensors[f"{name}.weight"], scale, fused, tokens, gelu=gelu)

    def after_norm(self, x: Tensor) -> Tensor:
        """One scale for all tokens, which the norm has made alike, so the bias can fuse."""
        scale, shift = self._norm
        x = mix(F.layer_norm(x, x.shape[-1:], scale, shift, NORM_EPSILON))
        step = max(x.amax().item(), -x.amin().item(), 1e-8) / PEAK
        return self._multiply(as_bytes(x.mul_(1 / step)), step)

    def add_to(self, residual: Tensor, x: Tensor) -> Tensor:
        """A scale for each token, since a few are hundreds of times the rest. Overwrites `x`."""
        peaks = torch.maximum(x.amax(-1, keepdim=True), x.amin(-1, keepdim=True).neg_())
        peaks.clamp_(min=1e-8)
        product = self._multiply(as_bytes(x.mul_(PEAK / peaks)), 1 / PEAK)
        return torch.addcmul(residual, product, peaks).add_(self._bias)


def as_bytes(scaled: Tensor) -> Tensor:
    """Truncating rounds, after the half. NumPy casts seven times as fast as torch."""
    return torch.from_numpy(scaled.add_(ZERO_POINT + 0.5).numpy().astype(np.uint8))
