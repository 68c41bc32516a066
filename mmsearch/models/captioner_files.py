"""Load a SmolVLM model from Hugging Face's cache, from the hub or from a folder."""

from contextlib import suppress
from typing import Any

import torch

from mmsearch.encoders.hub import announce_download
from mmsearch.encoders.pretrained import without_bars
from mmsearch.errors import MissingExtraError, ModelError

DEFAULT_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
REVISIONS = {DEFAULT_CAPTIONER: "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"}
GIGABYTES = {DEFAULT_CAPTIONER: 0.5, "HuggingFaceTB/SmolVLM-500M-Instruct": 1.0}


def load_network(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """And its tokenizer."""
    try:
        from transformers import AutoModelForImageTextToText, AutoTokenizer
    except ImportError as error:
        raise MissingExtraError('effort="deep"', "deep") from error

    def load(*, offline: bool) -> tuple[Any, Any]:
        source: dict[str, Any] = {"revision": REVISIONS.get(name, "main")}
        source["local_files_only"] = offline
        network: Any = AutoModelForImageTextToText.from_pretrained(
            name, dtype=dtype, use_safetensors=True, **source
        )
        if not hasattr(network.model, "connector"):
            raise ValueError("it is not of the SmolVLM family")
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
        if len(tokenizer) == len(tokenizer.added_tokens_decoder):  # made up, for want of its file
            raise ValueError("its tokenizer has no words")
        return network.eval(), tokenizer

    # What an interrupted download leaves makes transformers raise errors of many types.
    with suppress(Exception), without_bars():
        return load(offline=True)
    if name in GIGABYTES:
        announce_download(name, GIGABYTES[name])
    try:
        return load(offline=False)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Could not load the captioner {name} ({reason}). Check the name and the "
            "connection, or give its folder as load_model(captioner=...)."
        ) from error
