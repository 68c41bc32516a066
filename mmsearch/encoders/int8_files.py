"""A tower is quantised once, and kept in the cache folder."""

import hashlib
import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mmsearch.encoders.hub import has_digest, sha256_of
from mmsearch.encoders.int8 import int8_layer
from mmsearch.encoders.quantise import VERSION, Tensors, quantise_layer
from mmsearch.encoders.towers import Layer, TowerShape
from mmsearch.encoders.weights import Weights
from mmsearch.runtime.cache_folder import cache_folder
from mmsearch.runtime.progress import progress_bar

logger = logging.getLogger(__name__)


def int8_layers(
    identity: str, weights: Callable[[], Weights], shape: TowerShape, samples: Callable[[], Tensor]
) -> list[Layer]:
    """`identity` names the tower's weights. `samples` gives inputs to its first layer."""
    key = hashlib.sha256(f"{identity} {VERSION}".encode()).hexdigest()[:16]
    if (path := _find(key)) is None:
        tensors = _quantise(weights, shape, samples())
        try:
            path = _write(key, tensors)
        except (OSError, SafetensorError) as error:
            logger.warning(
                "The encoder's int8 weights cannot be saved (%s), so every start takes seconds "
                "longer. Set MMSEARCH_CACHE to a folder that can be written.",
                error,
            )
            return [int8_layer(tensors, number, shape) for number in range(shape.layers)]
        del tensors
    return [int8_layer(_read_layer(path, number), number, shape) for number in range(shape.layers)]


def _quantise(weights: Callable[[], Weights], shape: TowerShape, x: Tensor) -> Tensors:
    tensors: Tensors = {}
    with progress_bar("Preparing the encoder", total=shape.layers, unit="layer") as bar:
        for number in range(shape.layers):
            # The file is mapped anew for each layer, so that one layer's pages are resident.
            layer, x = quantise_layer(weights().of_layer(number), shape.heads, x)
            tensors |= {f"{number}.{name}": tensor for name, tensor in layer.items()}
            bar.update()
    return tensors


def _find(key: str) -> Path | None:
    """A file's name ends in its digest, since damage would give wrong vectors and no error."""
    with suppress(OSError):
        for path in sorted(_folder().glob(f"{key}-*.safetensors")):
            if has_digest(path, path.stem.removeprefix(f"{key}-")):
                return path
            path.unlink()
    return None


def _read_layer(path: Path, number: int) -> Tensors:
    """Mapped anew, so that only this layer's pages are resident beside the packed copies."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(f"{number}.")}


def _write(key: str, tensors: Tensors) -> Path:
    _folder().mkdir(exist_ok=True)
    partial = _folder() / f"{uuid.uuid4().hex}.partial"
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)
        return partial.replace(_folder() / f"{key}-{sha256_of(partial)}.safetensors")
    finally:
        partial.unlink(missing_ok=True)


def _folder() -> Path:
    return cache_folder() / "int8"
