"""The number format that the encoder computes in. Asking does not import torch."""

import os
import platform
import shutil
import sys
from typing import Literal, cast, get_args

from mmsearch.arguments import check_choice

Precision = Literal["fp32", "bf16", "fp16", "int8"]
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def requested_precision() -> Precision | None:
    """What MMSEARCH_PRECISION asks for, if it is set."""
    if not (requested := os.environ.get("MMSEARCH_PRECISION", "").strip().lower()):
        return None
    check_choice("MMSEARCH_PRECISION", requested, get_args(Precision))
    return cast(Precision, requested)


def cpu_precision() -> Precision:
    """The int8 kernels are oneDNN's, which torch has for x86 only."""
    requested = requested_precision() or "int8"
    return "fp32" if requested == "int8" and not IS_X86 else requested


def describe_precision() -> str:
    """For a person. Only torch can tell whether a GPU works, so a likely one is just mentioned."""
    likely_gpu = shutil.which("nvidia-smi") or (sys.platform == "darwin" and not IS_X86)
    if likely_gpu and requested_precision() in (None, "int8"):
        return f"fp16 on the GPU, {cpu_precision()} on the CPU"
    return cpu_precision()
