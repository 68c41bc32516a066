"""A folder in the Hugging Face layout: the user's own, or the hub's copy of a model."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsearch.encoders.hub import sha256_of
from mmsearch.errors import ModelError
from mmsearch.runtime.cache_folder import cache_folder

SMALL_FILES = ["*.json", "*.model", "*.txt"]
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # the second only where the first is absent


@dataclass(frozen=True)
class ModelFolder:
    name: str  # the hub's, or the folder's absolute path
    path: Path
    config: dict[str, Any]
    preprocessing: dict[str, Any]
    weights: list[Path]

    def digest(self) -> str:
        """Of the weights, so that a model is itself wherever it lies, and no other is."""
        digests = [_remembered_sha256(path) for path in self.weights]
        return (digests[0] if len(digests) == 1 else _sha256(" ".join(digests)))[:16]


def open_folder(name: str) -> ModelFolder:
    """A model that the hub's cache holds whole is opened with no request made."""
    try:
        return _read(name, Path(name)) if Path(name).is_dir() else _from_hub(name)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"{name} is not a whole model ({error}). It needs config.json, the weights, the "
            "tokenizer and the image processor, as save_pretrained writes them."
        ) from error


def _from_hub(name: str) -> ModelFolder:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        return _read(name, Path(snapshot_download(name, local_files_only=True)))
    try:
        # The weights come last, so a folder that has them has everything.
        path = Path(snapshot_download(name, allow_patterns=SMALL_FILES, ignore_patterns="*/*"))
        for weights in map(Path, WEIGHTS):
            patterns = [weights.name, f"{weights.stem}-*{weights.suffix}"]
            snapshot_download(name, allow_patterns=patterns)
            if _weights(path):
                break
    except Exception as error:  # the hub's client raises many unrelated types
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The encoder {name!r} is no folder, and could not be downloaded from huggingface.co "
            f"({reason}). Check the name, the connection and HF_HUB_OFFLINE."
        ) from error
    return _read(name, path)


def _read(name: str, path: Path) -> ModelFolder:
    config = dict(json.loads((path / "config.json").read_bytes()))
    if (alone := path / "preprocessor_config.json").exists():
        preprocessing = json.loads(alone.read_bytes())
    else:
        preprocessing = json.loads((path / "processor_config.json").read_bytes())["image_processor"]
    if not (weights := _weights(path)) or not all(map(Path.is_file, weights)):
        raise FileNotFoundError("weights are missing")
    return ModelFolder(name, path, config, preprocessing, weights)


def _weights(folder: Path) -> list[Path]:
    for name in WEIGHTS:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            if any((folder / shard).is_file() for shard in shards):
                return [folder / shard for shard in shards]
    return []


def _remembered_sha256(path: Path) -> str:
    """Gigabytes are not read again until the file's size or time changes."""
    status = path.stat()
    note = f"sha256-{_sha256(repr((path.resolve(), status.st_size, status.st_ctime_ns)))[:32]}"
    with suppress(OSError):
        if len(known := (cache_folder() / note).read_text()) == 64:
            return known
    digest = sha256_of(path)
    with suppress(OSError):
        (cache_folder() / note).write_text(digest)
    return digest


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
