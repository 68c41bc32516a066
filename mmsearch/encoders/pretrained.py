"""Any dual encoder that `transformers` loads, such as CLIP."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from mmsearch.encoders.adapter import Adapter
from mmsearch.encoders.base import plain_text
from mmsearch.encoders.model_folder import ModelFolder
from mmsearch.errors import MissingExtraError, ModelError
from mmsearch.runtime.devices import DTYPES, choose_precision
from mmsearch.runtime.precision import Precision


def float_precision(device: torch.device) -> Precision:
    precision = choose_precision(device)
    return "fp32" if precision == "int8" else precision


def pretrained_encoder(folder: ModelFolder, device: torch.device) -> Adapter:
    precision = float_precision(device)
    inner = _Pretrained(folder, device, DTYPES[precision])
    identity = f"{folder.config['model_type']}:{folder.digest()}"
    encoder = Adapter(inner, folder.name, identity, device)
    encoder.precision = precision
    return encoder


@contextmanager
def without_bars() -> Iterator[None]:
    """transformers draws a bar as it loads, even where nobody watches."""
    from transformers.utils import logging as switches

    hook = switches.set_tqdm_hook(lambda bar, args, given: bar(*args, **given | {"disable": True}))
    try:
        yield
    finally:
        switches.set_tqdm_hook(hook)


class _Pretrained:
    def __init__(self, folder: ModelFolder, device: torch.device, dtype: torch.dtype) -> None:
        try:
            from transformers import AutoImageProcessor, AutoModel, AutoTokenizer
        except ImportError as error:
            raise MissingExtraError(f"The encoder {folder.name}", "encoders") from error
        source: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        try:
            with without_bars():
                network, loading = AutoModel.from_pretrained(
                    folder.path, dtype=dtype, output_loading_info=True, **source
                )
            if not all(hasattr(network, f"get_{side}_features") for side in ("image", "text")):
                raise ValueError("it does not encode both images and text")
            if loading["missing_keys"]:  # they would be random, and different at every start
                raise ValueError(f"its weights lack {min(loading['missing_keys'])}")
            self.tokenizer = AutoTokenizer.from_pretrained(folder.path, **source)
            if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
                raise ValueError("it has no tokenizer")
            self.processor = AutoImageProcessor.from_pretrained(folder.path, **source)
        except Exception as error:  # transformers raises many unrelated types
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"Cannot use {folder.name} as an encoder ({reason}). Give a whole dual encoder, "
                "such as CLIP or SigLIP, or wrap it in an object of your own."
            ) from error
        self.network, self.device, self.dtype = network.to(device).eval(), device, dtype
        # SigLIP reads its last token, so it was trained with the padding and without a mask.
        self.reads_padding = folder.config["model_type"].startswith("siglip")
        positions = network.config.text_config.max_position_embeddings
        self.tokens = min(positions, self.tokenizer.model_max_length)

    def encode_images(self, images: list[Image.Image]) -> Tensor:
        inputs = self.processor(images=images, return_tensors="pt").to(self.device, self.dtype)
        return _vectors(self.network.get_image_features(**inputs))

    def encode_sentences(self, texts: list[str]) -> Tensor:
        inputs = self.tokenizer(
            [plain_text(text) for text in texts],
            padding="max_length" if self.reads_padding else "longest",
            truncation=True,
            max_length=self.tokens,
            return_attention_mask=not self.reads_padding,
            return_tensors="pt",
        )
        return _vectors(self.network.get_text_features(**inputs.to(self.device)))


def _vectors(features: Any) -> Tensor:
    return features if torch.is_tensor(features) else features.pooler_output
