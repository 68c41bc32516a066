"""Transformer layers whose matrix products run in 8-bit integers, on oneDNN's kernels.

Inputs are scaled by their own peaks, so a layer takes one photo or sentence at a time: a vector
then cannot depend on its batch. quantise.py makes the weights.
"""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from mmsearch.encoders.kernels import ZERO_POINT, int8_kernel
from mmsearch.encoders.towers import Layer, TowerShape
from mmsearch.encoders.weights import NORM_EPSILON

BLOCK = 64
PEAK = 127  # inputs become bytes from 1 to 255
# Without VNNI, x86 adds each pair of neighbouring products in 16 bits, and silently saturates.
# Every CPU gets weights within this limit, so that all of them compute the same vectors.
LARGEST_PAIR = (2**15 - 1) // 255
TYPICAL_TOKENS = 96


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


def round_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers that cannot saturate, and each row's scale."""
    pairs = weight.unflatten(1, (-1, 2))
    # Inputs are never negative, so the weights of a pair add up only if they have one sign.
    sums, peaks = pairs.sum(2).abs().amax(1), weight.abs().amax(1)
    scale = torch.maximum(sums / (LARGEST_PAIR - 1), peaks / PEAK).clamp(min=1e-12)
    return (weight / scale[:, None]).round().to(torch.int8), scale


class _Product:
    def __init__(self, tensors: Mapping[str, Tensor], name: str, tokens: int, gelu: bool) -> None:
        # Copies, so that the file's pages are let go of.
        scale, self._bias = (tensors[f"{name}.{part}"].clone() for part in ("scale", "bias"))
        norm = tensors.get(f"{name}.norm")
        self._norm = (None, None) if norm is None else norm.clone().unbind()
        fused = None if norm is None else self._bias
        self._multiply = int8_kernel(tensors[f"{name}.weight"], scale, fused, tokens, gelu=gelu)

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


class Int8Linear(nn.Module):
    """For networks of `transformers`. Each token has its own scale, so it needs no samples."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        codes, scale = round_weights(mix(linear.weight.detach().float()))
        self._multiply = int8_kernel(codes, scale, None, TYPICAL_TOKENS, gelu=False)
        self._bias = None if linear.bias is None else linear.bias.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        rows = mix(x.reshape(1, -1, x.shape[-1]))
        peaks = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-8)
        product = self._multiply(as_bytes(rows.mul_(PEAK / peaks)), 1 / PEAK).mul_(peaks)
        product = product.reshape(*x.shape[:-1], -1)
        return product if self._bias is None else product.add_(self._bias)


@torch.no_grad()
def convert_to_int8(network: nn.Module) -> None:
    """Every linear layer inside it, in place."""
    for name, child in network.named_children():
        if isinstance(child, nn.Linear):
            setattr(network, name, Int8Linear(child))
        else:
            convert_to_int8(child)


def one_at_a_time(run: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`run` on each row as a batch of its own, one to a core.

    That is faster than all cores on one row, which wait for each other after every operation.
    """
    cores, run = torch.get_num_threads(), torch.inference_mode()(run)
    workers = min(cores, len(rows))
    if workers == 1:
        return torch.cat([run(row) for row in rows.split(1)])
    # A pool for each call: idle threads would not survive a fork.
    pool = ThreadPoolExecutor(workers, "mmsearch-encode", _limit_this_thread, (cores // workers,))
    try:
        return torch.cat(list(pool.map(run, rows.split(1))))
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_this_thread(cores: int) -> None:
    """OpenMP's limit belongs to the thread. torch.set_num_threads would reach the application's."""
    torch.get_num_threads()  # torch sets up each thread on first use, which would undo the limit
    _openmp().limit(limits=cores)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
