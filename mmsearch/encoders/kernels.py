"""Matrix products on oneDNN's kernels, with weights that are packed once.

torch offers them only as private operators. Where those have gone or changed, plain torch serves.
"""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.arguments import warn
from mmsearch.runtime.precision import IS_X86

ZERO_POINT = 128

Operation = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, float], Tensor]  # uint8 [1, tokens, inputs] and their step


def fixed_linear(weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Operation:
    """In floating point. On AMD's CPUs, oneDNN is over twice as fast as torch's default."""
    if weight.device.type == "cpu" and IS_X86:
        sample = torch.ones(2, 2, dtype=weight.dtype)
        if _works(lambda: _packed_linear(sample, None, gelu)(sample)):
            return _packed_linear(weight, bias, gelu)
    if gelu:
        return lambda x: F.gelu(F.linear(x, weight, bias), approximate="tanh")
    return lambda x: F.linear(x, weight, bias)


def int8_kernel(
    weight: Tensor, scale: Tensor, bias: Tensor | None, tokens: int, *, gelu: bool
) -> Kernel:
    """(codes - ZERO_POINT) * step @ weights + bias.

    oneDNN's GELU is the exact one here: within 0.0005 of SigLIP's tanh form, and much faster.
    """
    make = convolution if torch.backends.cpu.get_cpu_capability() == "AVX2" else matrix_product
    sample = torch.ones(2, 2, dtype=torch.int8)
    if _works(lambda: make(sample, torch.ones(2), None, 2, gelu)(sample[None].byte(), 1.0)):
        return make(weight, scale, bias, tokens, gelu)
    linear = fixed_linear(weight * scale[:, None], bias, gelu=gelu)
    return lambda codes, step: linear((codes.float() - ZERO_POINT) * step)


def _works(trial: Callable[[], Tensor]) -> bool:
    try:
        trial()
    except (AttributeError, RuntimeError, TypeError):
        _warn_once()
        return False
    return True


@cache
def _warn_once() -> None:
    warn(
        f"torch {torch.__version__} lacks a oneDNN operator that mmsearch uses, so encoding is "
        "slower and takes more memory. Upgrade mmsearch, or install an earlier torch."
    )


def _packed_linear(weight: Tensor, bias: Tensor | None, gelu: bool) -> Operation:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 512)
    after = ("gelu", (), "tanh") if gelu else ("none", (), "")
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *after)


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
