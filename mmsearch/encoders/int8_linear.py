"""A stand-in for `nn.Linear` that multiplies in 8-bit integers, for networks of `transformers`."""

import torch
from torch import Tensor, nn

from mmsearch.encoders.int8 import PEAK, as_bytes, mix
from mmsearch.encoders.int8_kernels import fastest_kernel
from mmsearch.encoders.quantise import round_weights

TYPICAL_TOKENS = 96


class Int8Linear(nn.Module):
    """Each token has its own scale, so it needs no samples, and takes any number of tokens."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        codes, scale = round_weights(mix(linear.weight.detach().float()))
        self._multiply = fastest_kernel(codes, scale, None, TYPICAL_TOKENS, gelu=False)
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
