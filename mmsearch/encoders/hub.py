"""Models' files: from the Hugging Face hub's cache, downloaded if need be, and checked."""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from huggingface_hub import constants

from mmsearch.errors import ModelError, first_line
from mmsearch.runtime.cache_folder import cache_folder

logger = logging.getLogger(__name__)
Loaded = TypeVar("Loaded")


def cached_or_downloaded(
    repository: str,
    revision: str,
    read: Callable[[Path], Loaded],
    download: Callable[[], Path],
    gigabytes: float = 0,
    advice: str = "",
) -> Loaded:
    """`read` the cache's folder, with no request made. On a ModelError, `download` it first."""
    # The cache's documented layout. Asking the client would import it, which slows every start.
    cache = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    commit = revision
    with suppress(OSError):
        commit = (cache / "refs" / revision).read_text().strip()
    try:
        return read(cache / "snapshots" / commit)
    except ModelError as error:
        flaw = f"{error} " if os.path.isdir(cache / "snapshots" / commit) else ""
    if gigabytes and not constants.HF_HUB_OFFLINE:
        logger.warning("Downloading %s, which is %.1f GB, once.", repository, gigabytes)
    try:
        folder = download()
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
        damaged = False

        def read(snapshot: Path) -> Path:
            nonlocal damaged
            damaged = os.path.exists(snapshot / name)
            return self._checked(snapshot / name, "is damaged")

        def download() -> Path:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(
                self.repository, name, revision=self.revision, force_download=damaged
            )
            return Path(path).parent

        size = self.gigabytes if name.endswith(".safetensors") else 0
        advice = f" Or copy {' and '.join(self.sha256)} to a folder and name it in {self.variable}."
        return cached_or_downloaded(self.repository, self.revision, read, download, size, advice)

    def _checked(self, path: Path, flaw: str, fix: str = "") -> Path:
        try:
            if remembered_sha256(path) != self.sha256[path.name]:
                raise ModelError(f"{path} {flaw}.{fix}")
        except OSError as error:
            raise ModelError(f"Cannot read {path} ({error.strerror}).{fix}") from error
        return path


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
