"""Which device, and which precision on it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from mmsearch.arguments import warn
from mmsearch.errors import InputError, ModelError, first_line
from mmsearch.runtime import forks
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
        if forks.lost_cuda():
            warn(f"Using the CPU. {forks.FORKED_AFTER_CUDA}")
        elif torch.cuda.is_available() and _cuda_works():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda", "mps"):
        raise InputError(f"Unknown device {device!r}. Use 'cpu', 'cuda', 'cuda:1' or 'mps'.")
    forks.check_gpu(chosen.type)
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
        problem = _cannot_use(error)
    else:
        if free >= LEAST_GPU_BYTES:
            return True
        problem = f"Only {free / 1e9:.1f} GB of the GPU's memory are free. {GPU_ADVICE}"
    warn(f"Using the CPU. {problem}")
    return False


@contextmanager
def blaming_gpu(device: torch.device) -> Iterator[None]:
    """For where weights go to a device: what fails there is the GPU, and not the weights."""
    forks.check_gpu(device.type)
    try:
        yield
    except RuntimeError as error:
        if device.type == "cpu" or not re.search("CUDA|cuDNN|MPS", str(error)):
            raise
        raise ModelError(_cannot_use(error, str(device))) from error


def _cannot_use(error: RuntimeError, device: str = "the GPU") -> str:
    if "forked subprocess" in str(error):  # merely asking whether there is a GPU can start CUDA
        return forks.FORKED_AFTER_CUDA
    return f"Cannot use {device} ({first_line(error)}). {GPU_ADVICE}"


def choose_precision(device: torch.device) -> Precision:
    """An encoder's. On a GPU that is fp16: its range is ample, and it is finer than bf16."""
    if device.type == "cpu":
        return cpu_precision()
    requested = requested_precision()
    return requested if requested and requested != "int8" else "fp16"


def wide_precision(device: torch.device) -> Precision:
    """For training, and for networks whose values may overflow fp16: bf16 where that is fast."""
    if (requested := requested_precision()) and requested != "int8":
        return requested
    if device.type != "cpu":  # before Ampere, bf16 is emulated
        native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        return "bf16" if native else "fp16"
    # Intel's CPUs need AMX for it, which virtual machines may hide. Only AMD's have SSE4a.
    has = torch.cpu.get_capabilities().get
    return "bf16" if has("amx_bf16") or (has("avx512_bf16") and has("sse4a")) else "fp32"


def choose_dtype(device: torch.device) -> torch.dtype:
    return DTYPES[wide_precision(device)]


def in_batches(run: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """`run` over `rows`, gathered on the CPU. Out of GPU memory, the batch is halved."""
    results, start = [], 0
    while start < len(rows):
        batch = rows[start : start + size]
        try:
            results.append(run(batch).cpu())
            start += len(batch)
        except RuntimeError as error:
            # Apple's GPU has no type of error for it.
            if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                raise
            if len(batch) == 1:
                raise ModelError(
                    "The GPU is out of memory even for one item. Free some, or pass device='cpu'."
                ) from error
            size = len(batch) // 2
            warn(f"The GPU is out of memory: using batches of {size}.")
    return torch.cat(results)
