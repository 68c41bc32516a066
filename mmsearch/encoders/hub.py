"""Pinned model files, from the Hugging Face hub or from a user's folder."""

import hashlib
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

from mmsearch.cache_folder import cache_folder
from mmsearch.errors import ModelError


def hub_file(repository: str, revision: str, name: str, *, otherwise: str = "") -> Path:
    """The cached file if there is one, with no request made; else a download."""
    # The cache's documented layout. Asking the client would import it, which slows every start.
    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    if (cached := folder / "snapshots" / revision / name).is_file():
        return cached
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's client raises many unrelated types
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"Could not download {name} of {repository} from huggingface.co ({reason}). "
            f"Check the connection, the free disk space and HF_HUB_OFFLINE, then try again. "
            f"{otherwise}".strip()
        ) from error


def checked_file(path: Path, sha256: str, repository: str) -> Path:
    """`path`, once its content is known to be the pinned one. An unchanged file is read once."""
    fix = f"Copy it again from huggingface.co/{repository}, or unset MMSEARCH_ENCODER."
    try:
        status = path.stat()
        seen = repr((path.resolve(), status.st_size, status.st_mtime_ns, sha256))
        receipt = cache_folder() / f"checked-{hashlib.sha256(seen.encode()).hexdigest()[:32]}"
        if receipt.exists():
            return path
    except OSError:
        receipt = None  # the file is absent, which is reported below, or nothing can be cached
    try:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise ModelError(f"{path} is not the file of {repository}. {fix}")
    except OSError as error:
        raise ModelError(f"Cannot read {path} ({error.strerror}). {fix}") from error
    if receipt:
        with suppress(OSError):
            receipt.touch()
    return path
