"""oneDNN's products of bytes with int8 weights: (codes - ZERO_POINT) * step @ weights + bias."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

ZERO_POINT = 128

Kernel = Callable[[Tensor, float], Tensor]  # uint8 [1, tokens, inputs] and their step


def fastest_kernel(
    weight: Tensor, scale: Tensor, bias: Tensor | None, tokens: int, *, gelu: bool
) -> Kernel:
    """The GELU is the exact one: within 0.0005 of SigLIP's tanh form, and much faster."""
    make = convolution if torch.backends.cpu.get_cpu_capability() == "AVX2" else matrix_product
    return make(weight, scale, bias, tokens, gelu)


def matrix_product(
    weight: Tensor, scale: Tensor, bias: Tensor | None, tokens: int, gelu: bool
) -> Kernel:
    packed = torch.ops.onednn.qlinear_prepack(weight, [tokens, weight.shape[1]])
    weights = (packed, scale, torch.zeros(len(weight), dtype=torch.int64), bias)
    output = (1.0, 0, torch.float32, *(("gelu", (), "none") if gelu else ("none", (), "")))
    return lambda codes, step: torch.ops.onednn.qlinear_pointwise(
        codes, step, ZERO_POINT, *weights, *output
    )


def convolution(
    weight: Tensor, scale: Tensor, bias: Tensor | None, tokens: int, gelu: bool
) -> Kernel:
    """The same as a 1 x 1 convolution. On AVX2, only this keeps its weights packed."""
    ops, geometry = torch.ops.onednn, ([1, 1], [0, 0], [1, 1], 1)
    shape = [1, weight.shape[1], 1, tokens]
    packed = ops.qconv_prepack(weight[..., None, None], scale, 0.5, ZERO_POINT, *geometry, shape)
    weights = (packed, scale, torch.zeros(len(weight), dtype=torch.int64), bias)
    output = (1.0, 0, torch.float32, "none", (), "")

    def multiply(codes: Tensor, step: float) -> Tensor:
        image = codes[None].permute(0, 3, 1, 2)  # channels last, as it already lies in memory
        result = ops.qconv2d_pointwise(image, step, ZERO_POINT, *weights, *geometry, *output)
        result = result.permute(0, 2, 3, 1)[0]
        return F.gelu(result) if gelu else result

    return multiply
