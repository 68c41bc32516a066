"""A checkpoint is a folder of config.json and weights.safetensors. Never pickle."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from mmsearch.errors import ModelError
from mmsearch.models.confidence import cutoffs_of_format_1

FORMAT = 2
CONFIG, WEIGHTS = "config.json", "weights.safetensors"
FINE_TUNED = "fine-tuned"  # the recipe of a checkpoint that started from another model
SHIPPED = Path(__file__).resolve().parent / "default" / "weights"


@dataclass(frozen=True)
class Checkpoint:
    id: str
    config: dict[str, Any]  # has "recipe", "encoder" (its name) and "encoder_identity"
    tensors: dict[str, Tensor]

    def part(self, name: str) -> dict[str, Tensor]:
        """The tensors whose names start with `name` and a dot, without those."""
        named = ((key.partition("."), tensor) for key, tensor in self.tensors.items())
        return {rest: tensor for (first, _, rest), tensor in named if first == name}


def replace_file(path: Path, content: bytes) -> None:
    """Write by rename, so that a kill leaves the old file or the new one."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_checkpoint(
    folder: Path, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stored = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    replace_file(folder / WEIGHTS, save(stored))
    replace_file(folder / CONFIG, json.dumps({"format": FORMAT, **config}).encode() + b"\n")


def read_checkpoint(folder: Path) -> Checkpoint:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if config["format"] > FORMAT:
            raise ModelError(f"The checkpoint {folder} is from a newer mmsearch. Upgrade mmsearch.")
        weights = (folder / WEIGHTS).read_bytes()
        digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode())
        digest.update(weights)
        if config["format"] == 1:
            config = _upgraded(config)
        return Checkpoint(f"{config['recipe']}-{digest.hexdigest()[:12]}", config, load(weights))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise ModelError(
            f"{folder} is not a whole checkpoint ({error}). Give the folder that "
            f"mmsearch.train wrote, with its {CONFIG} and {WEIGHTS}."
        ) from error


def _upgraded(config: dict[str, Any]) -> dict[str, Any]:
    """In format 1 the confidence depended on the library."""
    if fusion := config.get("fusion"):
        fusion["cutoffs"] = {k: asdict(each) for k, each in cutoffs_of_format_1(fusion).items()}
        for name in ("confidence", "calibration", "usual_score"):
            fusion.pop(name, None)
    return config | {"format": FORMAT}
