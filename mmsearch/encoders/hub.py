"""Pinned model files, from the Hugging Face hub or from a user's folder."""

import hashlib
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from mmsearch.errors import ModelError
from mmsearch.runtime.cache_folder import cache_folder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PinnedModel:
    repository: str
    revision: str
    sha256: Mapping[str, str]  # by the name of each file
    gigabytes: float
    variable: str  # of the environment, which may name a folder with the files

    def file(self, name: str) -> Path:
        if folder := os.environ.get(self.variable):
            path = Path(folder).expanduser() / name
            return checked_file(path, self.sha256[name], self.repository, self.variable)
        return hub_file(
            self.repository,
            self.revision,
            name,
            sha256=self.sha256[name],
            otherwise=f"Or copy {' and '.join(self.sha256)} to a folder and name it in "
            f"{self.variable}.",
            gigabytes=self.gigabytes if name.endswith(".safetensors") else 0,
        )


def hub_file(
    repository: str,
    revision: str,
    name: str,
    *,
    sha256: str | None = None,
    otherwise: str = "",
    gigabytes: float = 0,
) -> Path:
    """The cached file, with no request made; or a download, if that is absent or damaged."""
    # The cache's documented layout. Asking the client would import it, which slows every start.
    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    cached = folder / "snapshots" / revision / name
    if damaged := cached.is_file():
        if _is_whole(cached, sha256):
            return cached
        logger.warning("%s is damaged, so it is downloaded again.", cached)
    from huggingface_hub import hf_hub_download

    if gigabytes:
        announce_download(repository, gigabytes)
    try:
        path = Path(hf_hub_download(repository, name, revision=revision, force_download=damaged))
    except Exception as error:  # the hub's client raises many unrelated types
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        cause = f"{cached} is damaged. " if damaged else ""
        raise ModelError(
            f"{cause}Could not download {name} of {repository} from huggingface.co ({reason}). "
            f"Check the connection, the free disk space and HF_HUB_OFFLINE, then try again. "
            f"{otherwise}".strip()
        ) from error
    if not _is_whole(path, sha256):
        raise ModelError(f"{path} is damaged as soon as it is downloaded. Check that disk.")
    return path


def announce_download(repository: str, gigabytes: float) -> None:
    if not constants.HF_HUB_OFFLINE:
        logger.warning(
            "Downloading %s, which is %.1f GB. This happens once.", repository, gigabytes
        )


def checked_file(path: Path, sha256: str, repository: str, variable: str) -> Path:
    """A file of the user's own copy of `repository`, once it is known to be the pinned one."""
    fix = f"Copy it again from huggingface.co/{repository}, or unset {variable}."
    try:
        if not has_digest(path, sha256):
            raise ModelError(f"{path} is not the file of {repository}. {fix}")
    except OSError as error:
        raise ModelError(f"Cannot read {path} ({error.strerror}). {fix}") from error
    return path


def has_digest(path: Path, sha256: str) -> bool:
    """A file that passed is not read again until its size or time changes. Raises OSError."""
    status = path.stat()
    seen = repr((path.resolve(), status.st_size, status.st_mtime_ns, sha256))
    receipt = f"checked-{hashlib.sha256(seen.encode()).hexdigest()[:32]}"
    with suppress(OSError):  # nothing can be cached
        if (cache_folder() / receipt).exists():
            return True
    if sha256_of(path) != sha256:
        return False
    with suppress(OSError):
        (cache_folder() / receipt).touch()
    return True


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_whole(path: Path, sha256: str | None) -> bool:
    try:
        return sha256 is None or has_digest(path, sha256)
    except OSError as error:
        raise ModelError(
            f"Cannot read {path} ({error.strerror}). Check its disk and its permissions."
        ) from error
