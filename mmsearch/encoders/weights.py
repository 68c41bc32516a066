"""A tower's stored tensors, as operations in floating point on a device."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.encoders.kernels import Operation, fixed_linear

NORM_EPSILON = 1e-6


class Weights:
    """The tensors whose names start with `prefix`, placed on a device as they are asked for."""

    def __init__(
        self, tensors: Mapping[str, Tensor], prefix: str, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.tensors, self.prefix, self.device, self.dtype = tensors, prefix, device, dtype

    def of_layer(self, number: int) -> "Weights":
        prefix = f"{self.prefix}.encoder.layers.{number}"
        return Weights(self.tensors, prefix, self.device, self.dtype)

    def stored(self, name: str) -> Tensor:
        return self.tensors[f"{self.prefix}.{name}"]

    def __getitem__(self, name: str) -> Tensor:
        return self.stored(name).to(self.device, self.dtype, copy=True)

    def norm(self, name: str) -> Operation:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, NORM_EPSILON)

    def linear(self, *names: str, gelu: bool = False) -> Operation:
        """Several names make one fused projection."""
        parts = [self.stored(f"{name}.weight").to(self.device, self.dtype) for name in names]
        bias = torch.cat([self[f"{name}.bias"] for name in names])
        # Each spared copy shortens a cold start. Packing makes the one that is needed.
        return fixed_linear(torch.cat(parts) if len(parts) > 1 else parts[0], bias, gelu=gelu)
