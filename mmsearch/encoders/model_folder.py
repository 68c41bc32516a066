"""A folder in the Hugging Face layout: the user's own, or the hub's copy of a model."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsearch.encoders.hub import Loaded, cached_or_downloaded, remembered_sha256
from mmsearch.errors import InputError, ModelError

SMALL_FILES = ["*.json", "*.model", "*.txt"]
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # the second only where the first is absent


@dataclass(frozen=True)
class ModelFolder:
    name: str  # the folder's path, or "repository@commit", which loads these very weights again
    path: Path
    config: dict[str, Any]
    weights: list[Path]

    def digest(self) -> str:
        """Of the weights, so that a model is itself wherever it lies, and no other is."""
        digests = " ".join(map(remembered_sha256, self.weights))
        several = len(self.weights) > 1
        return (hashlib.sha256(digests.encode()).hexdigest() if several else digests)[:16]

    def preprocessing(self) -> dict[str, Any]:
        if (alone := self.path / "preprocessor_config.json").exists():
            return json.loads(alone.read_bytes())
        return json.loads((self.path / "processor_config.json").read_bytes())["image_processor"]


def load_folder(name: str, load: Callable[[ModelFolder], Loaded], gigabytes: float = 0) -> Loaded:
    """`name` is a folder's, or the hub's with an optional "@revision"."""
    if Path(name).is_dir():
        return _load(name, Path(name), load)
    repository, _, revision = name.partition("@")
    return cached_or_downloaded(
        repository,
        revision or "main",
        lambda snapshot: _load(f"{repository}@{snapshot.name}", snapshot, load),
        lambda: _download(repository, revision or "main"),
        gigabytes,
    )


def _load(name: str, path: Path, load: Callable[[ModelFolder], Loaded]) -> Loaded:
    try:
        config = dict(json.loads((path / "config.json").read_bytes()))
        if not (weights := _weights(path)) or not all(map(Path.is_file, weights)):
            raise FileNotFoundError("weights are missing")
        return load(ModelFolder(name, path, config, weights))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"{name} is not a whole model ({error}). It needs config.json, the weights, the "
            "tokenizer and the image processor, as save_pretrained writes them."
        ) from error


def _download(repository: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download

    small = snapshot_download(
        repository, revision=revision, allow_patterns=SMALL_FILES, ignore_patterns="*/*"
    )
    folder = Path(small)  # named after its commit
    for weights in map(Path, WEIGHTS):
        patterns = [weights.name, f"{weights.stem}-*{weights.suffix}"]
        snapshot_download(repository, revision=folder.name, allow_patterns=patterns)
        if _weights(folder):
            break
    return folder


def _weights(folder: Path) -> list[Path]:
    for name in WEIGHTS:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            if any((folder / shard).is_file() for shard in shards):
                return [folder / shard for shard in shards]
    return []
