"""Pinned files from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from mmsearch.errors import ModelError


def hub_file(repository: str, revision: str, name: str, *, otherwise: str = "") -> Path:
    """The cached file if there is one, with no request made; else a download."""
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's client raises many unrelated types
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"Could not download {name} of {repository} from huggingface.co ({reason}). "
            f"Check the connection, the free disk space and HF_HUB_OFFLINE, then try again. "
            f"{otherwise}".strip()
        ) from error
