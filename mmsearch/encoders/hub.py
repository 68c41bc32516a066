"""Models in the Hugging Face layout: in a user's folder, or in the hub's cache once downloaded."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import constants

from mmsearch.errors import InputError, ModelError, first_line
from mmsearch.runtime.cache_folder import cache_folder

SMALL_FILES = ["*.json", "*.model", "*.txt"]
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # the second only where the first is absent

logger = logging.getLogger(__name__)
Loaded = TypeVar("Loaded")


def _cached_or_downloaded(
    repository: str,
    revision: str,
    read: Callable[[Path], Loaded],
    download: Callable[[Path], Path],
    gigabytes: float = 0,
    advice: str = "",
) -> Loaded:
    """`read` the cache's folder, with no request made. On a ModelError, `download` it first."""
    # The cache's documented layout. Asking the client would import it, which slows every start.
    cache = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    commit = revision
    with suppress(OSError):
        commit = (cache / "refs" / revision).read_text().strip()
    snapshot = cache / "snapshots" / commit
    try:
        return read(snapshot)
    except ModelError as error:
        flaw = f"{error} " if os.path.isdir(snapshot) else ""
    if gigabytes and not constants.HF_HUB_OFFLINE:
        logger.warning("Downloading %s, which is %.1f GB, once.", repository, gigabytes)
    try:
        folder = download(snapshot)
    except Exception as error:  # the hub's client raises many unrelated types
        raise ModelError(
            f"{flaw}Could not download {repository} from huggingface.co ({first_line(error)}). "
            f"Check the name, the connection, the free disk space and HF_HUB_OFFLINE.{advice}"
        ) from error
    return read(folder)


@dataclass(frozen=True)
class PinnedModel:
    repository: str
    revision: str
    sha256: Mapping[str, str]  # by the name of each file
    gigabytes: float
    variable: str  # of the environment, which may name a folder with the files

    def file(self, name: str) -> Path:
        if folder := os.environ.get(self.variable):
            fix = f" Copy it again from huggingface.co/{self.repository}, or unset {self.variable}."
            flaw = f"is not the file of {self.repository}"
            return self._checked(Path(folder).expanduser() / name, flaw, fix)

        def read(snapshot: Path) -> Path:
            return self._checked(snapshot / name, "is damaged")

        def download(snapshot: Path) -> Path:
            from huggingface_hub import hf_hub_download

            again = os.path.exists(snapshot / name)
            path = hf_hub_download(
                self.repository, name, revision=self.revision, force_download=again
            )
            return Path(path).parent

        size = self.gigabytes if name.endswith(".safetensors") else 0
        advice = f" Or copy {' and '.join(self.sha256)} to a folder and name it in {self.variable}."
        return _cached_or_downloaded(self.repository, self.revision, read, download, size, advice)

    def _checked(self, path: Path, flaw: str, fix: str = "") -> Path:
        try:
            if remembered_sha256(path) != self.sha256[path.name]:
                raise ModelError(f"{path} {flaw}.{fix}")
        except OSError as error:
            raise ModelError(f"Cannot read {path} ({error.strerror}).{fix}") from error
        return path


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
    return _cached_or_downloaded(
        repository,
        revision or "main",
        lambda snapshot: _load(f"{repository}@{snapshot.name}", snapshot, load),
        lambda _: _download(repository, revision or "main"),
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
            f"{name} is not a whole model of the right kind ({error}). It needs config.json, the "
            "weights, the tokenizer and the image processor, as save_pretrained writes them."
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


def remembered_sha256(path: Path) -> str:
    """Gigabytes are not read again until the file's size or times change. Raises OSError."""
    status = path.stat()
    seen = repr((path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    note = f"sha256-{hashlib.sha256(seen.encode()).hexdigest()[:32]}"
    with suppress(OSError):
        if len(known := (cache_folder() / note).read_text()) == 64:
            return known
    digest = sha256_of(path)
    with suppress(OSError):
        (cache_folder() / note).write_text(digest)
    return digest


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
