"""Which device, and which precision on it."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from mmsearch.errors import InputError, ModelError
from mmsearch.runtime.precision import Precision, cpu_precision, requested_precision

LEAST_GPU_BYTES = 10**9  # both towers in half precision, and a small batch
GPU_ADVICE = "Free its memory, check that this build of torch supports it, or pass device='cpu'."

# In int8, all but the layers' products stays in fp32.
DTYPES: dict[Precision, torch.dtype] = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "int8": torch.float32,
}


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """The device asked for, checked; without one, CUDA, then MPS, then the CPU."""
    if device is None:
        if torch.cuda.is_available() and _cuda_works():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda", "mps"):
        raise InputError(f"Unknown device {device!r}. Use 'cpu', 'cuda', 'cuda:1' or 'mps'.")
    no_cuda = chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count()
    if no_cuda or (chosen.type == "mps" and not torch.backends.mps.is_available()):
        raise InputError(
            f"device={str(chosen)!r} was asked for, but torch sees no such GPU. "
            "Check the driver and the torch build, or leave device= out to use the CPU."
        )
    return chosen


@cache
def _cuda_works() -> bool:
    """torch also sees GPUs that it has no kernels for, or that other programs have filled."""
    try:
        free = torch.cuda.mem_get_info()[0]
        ones = torch.ones(8, 8, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        reason = _first_line(error)
    else:
        if free >= LEAST_GPU_BYTES:
            return True
        reason = f"only {free / 1e9:.1f} GB of its memory are free"
    warnings.warn(
        f"Using the CPU, as the GPU cannot be used ({reason}). {GPU_ADVICE}", stacklevel=2
    )
    return False


@contextmanager
def blaming_gpu(device: torch.device) -> Iterator[None]:
    """For where weights go to a device: what fails there is the GPU, and not the weights."""
    try:
        yield
    except RuntimeError as error:
        if device.type == "cpu" or not re.search("CUDA|cuDNN|MPS", str(error)):
            raise
        raise ModelError(f"Cannot use {device} ({_first_line(error)}). {GPU_ADVICE}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def choose_precision(device: torch.device) -> Precision:
    """The encoder's. A GPU has no int8 path."""
    if device.type == "cpu":
        return cpu_precision()
    if (requested := requested_precision()) and requested != "int8":
        return requested
    # Before Ampere, bf16 is emulated.
    native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return "bf16" if native else "fp16"


def choose_dtype(device: torch.device) -> torch.dtype:
    """For networks that have no int8 form: half precision where the hardware is faster in it."""
    precision = choose_precision(device)
    if device.type == "cpu" and precision == "int8" and _cpu_is_faster_in_bf16():
        return torch.bfloat16
    return DTYPES[precision]


def _cpu_is_faster_in_bf16() -> bool:
    """AMD's are. Intel's need AMX, which virtual machines may hide: without it fp32 is faster."""
    if not hasattr(torch.cpu, "get_capabilities"):  # older releases cannot tell the makers apart
        return torch.cpu._is_avx512_bf16_supported()
    has = torch.cpu.get_capabilities().get
    return bool(has("amx_bf16") or (has("avx512_bf16") and has("sse4a")))  # only AMD has SSE4a


def in_batches(run: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """`run` over `rows`, gathered on the CPU. Out of GPU memory, the batch is halved."""
    results, start = [], 0
    while start < len(rows):
        batch = rows[start : start + size]
        try:
            results.append(run(batch).cpu())
            start += len(batch)
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise ModelError(
                    "The GPU is out of memory even for one item. Free some, or pass device='cpu'."
                ) from error
            size = len(batch) // 2
            warnings.warn(f"The GPU is out of memory: using batches of {size}.", stacklevel=2)
    return torch.cat(results)
