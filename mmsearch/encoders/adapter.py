"""Someone else's code as an encoder: a user's own object, or a model of `transformers`."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmsearch.arguments import as_array
from mmsearch.encoders.base import DualEncoder, plain_text
from mmsearch.encoders.hub import ModelFolder
from mmsearch.errors import InputError, MissingExtraError, ModelError, first_line
from mmsearch.photos.decoding.decode import ImageSource, load_image
from mmsearch.runtime import forks
from mmsearch.runtime.devices import blaming_gpu
from mmsearch.runtime.iteration import chunks

OBJECT_PREFIX = "object:"  # so that a user's name is never taken for the hub's


class Adapter(DualEncoder):
    """`inner` takes lists of PIL images and of texts, and does its own resizing."""

    side = 512

    def __init__(self, inner: Any, name: str, identity: str, device: torch.device) -> None:
        self.inner, self.name, self.device = inner, name, device
        self._running = forks.Lock()  # it may not expect threads
        self.dimension = 0
        self.dimension = self._call("encode_sentences", ["a photo"]).shape[1]
        self.identity = f"{identity}:{self.dimension}"

    @property
    def batch_size(self) -> int:
        return min(super().batch_size, 32)  # its photos are held at a larger size than ours

    def prepare(self, source: ImageSource) -> np.ndarray:
        """The photo in its own shape, boxed in an array so that batches stack like any others."""
        image, box = load_image(source, min_side=self.decode_side), np.empty(1, object)
        box[0] = image.reduce(max(1, min(image.size) // self.decode_side))
        return box

    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        # Plain arrays come from warming up, and pure black may rightly give a vector of zeros.
        images = pixels.flat if pixels.dtype == object else map(Image.fromarray, pixels.clip(min=1))
        return self._encode("encode_images", list(images))

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        return self._encode("encode_sentences", sentences)

    def _encode(self, method: str, items: Sequence[Any]) -> np.ndarray:
        parts = [self._call(method, batch) for batch in chunks(items, self.batch_size)]
        vectors = torch.cat(parts) if parts else torch.zeros(0, self.dimension)
        if not (lengths := vectors.norm(dim=1, keepdim=True)).all():
            raise ModelError(
                f"{method} of the encoder {self.name} returned a vector of zeros, which has no "
                "direction to compare. Check its weights, or give every vector a small constant."
            )
        return (vectors / lengths).float().numpy()

    def _call(self, method: str, batch: list[Any]) -> Tensor:
        forks.check_gpu(self.device.type)
        with self._running, torch.no_grad():
            given = getattr(self.inner, method)(batch)
        source = f"{method} of the encoder {self.name}"
        try:
            vectors = torch.tensor(as_array(list(given)), dtype=torch.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{source} must return an array of numbers ({error}).") from error
        shape = (len(batch), self.dimension or max(vectors.shape[-1], 1))
        if vectors.shape != shape:
            raise ModelError(
                f"{source} returned the shape {tuple(vectors.shape)}, not {shape}. It must give "
                "one vector for each item, of the same length for images and for sentences."
            )
        if not vectors.isfinite().all():
            raise ModelError(f"{source} returned NaN or infinity. Check its weights and precision.")
        return vectors


class ObjectEncoder(Adapter):
    """A user's own. Only its name tells what it computes, so its features stay off the disk."""

    def __init__(self, inner: Any, device: torch.device) -> None:
        name = getattr(inner, "name", None)
        methods = (getattr(inner, f"encode_{what}", None) for what in ("images", "sentences"))
        if not isinstance(name, str) or not name.strip() or not all(map(callable, methods)):
            raise InputError(
                "encoder= must be a name on the Hugging Face hub, a folder, or an object with a "
                "str .name and the methods .encode_images(images) and .encode_sentences(texts). "
                f"This {type(inner).__name__} is none of those."
            )
        self._known: dict[Hashable, np.ndarray] = {}
        super().__init__(inner, OBJECT_PREFIX + name, OBJECT_PREFIX + name, device)

    def cached_images(self, paths: Sequence[Path]) -> np.ndarray:
        keys = [(path, path.stat().st_ctime_ns) for path in paths]
        return self._remembered(keys, lambda new: self.encode_images([path for path, _ in new]))

    def cached_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        return self._remembered(sentences, self.encode_sentences)

    def _remembered(self, keys: Sequence[Any], encode: Callable[..., np.ndarray]) -> np.ndarray:
        new = [key for key in dict.fromkeys(keys) if key not in self._known]
        self._known.update(zip(new, encode(new), strict=True))
        return np.array([self._known[key] for key in keys], np.float32).reshape(-1, self.dimension)


class Pretrained:
    """Any dual encoder that `transformers` loads, such as CLIP."""

    def __init__(self, folder: ModelFolder, device: torch.device, dtype: torch.dtype) -> None:
        try:
            from transformers import AutoImageProcessor, AutoModel
        except ImportError as error:
            raise MissingExtraError(f"The encoder {folder.name}", "encoders") from error
        network = load_network(AutoModel, folder, dtype)
        if not all(hasattr(network, f"get_{side}_features") for side in ("image", "text")):
            raise ValueError("it does not encode both images and text, as CLIP and SigLIP do")
        self.tokenizer, self.processor = load_tokenizer(folder), _part(AutoImageProcessor, folder)
        with blaming_gpu(device):
            self.network, self.device, self.dtype = network.to(device), device, dtype
        # SigLIP reads its last token, so it was trained with the padding and without a mask.
        self.reads_padding = folder.config["model_type"].startswith("siglip")
        positions = network.config.text_config.max_position_embeddings
        self.tokens = min(positions, self.tokenizer.model_max_length)

    def encode_images(self, images: list[Image.Image]) -> Tensor:
        inputs = self.processor(images=images, return_tensors="pt").to(self.device, self.dtype)
        return self.network.get_image_features(**inputs).pooler_output

    def encode_sentences(self, texts: list[str]) -> Tensor:
        inputs = self.tokenizer(
            [plain_text(text) for text in texts],
            padding="max_length" if self.reads_padding else "longest",
            truncation=True,
            max_length=self.tokens,
            return_attention_mask=not self.reads_padding,
            return_tensors="pt",
        )
        return self.network.get_text_features(**inputs.to(self.device)).pooler_output


def load_network(kind: Any, folder: ModelFolder, dtype: torch.dtype) -> Any:
    network, loading = _part(kind, folder, dtype=dtype, output_loading_info=True)
    if loading["missing_keys"]:  # they would be random, and different at every start
        raise ValueError(f"its weights lack {min(loading['missing_keys'])}")
    return network.eval()


def load_tokenizer(folder: ModelFolder) -> Any:
    from transformers import AutoTokenizer

    tokenizer = _part(AutoTokenizer, folder)
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder):  # made up, for want of its file
        raise ValueError("it has no tokenizer")
    return tokenizer


def _part(kind: Any, folder: ModelFolder, **options: Any) -> Any:
    """Raises ValueError, which `load_folder` explains. It draws no bar and runs no foreign code."""
    from transformers.utils import logging as switches

    hook = switches.set_tqdm_hook(lambda bar, args, given: bar(*args, **given | {"disable": True}))
    try:
        options |= {"local_files_only": True, "trust_remote_code": False}
        return kind.from_pretrained(folder.path, **options)
    except Exception as error:  # transformers raises many unrelated types
        raise ValueError(first_line(error)) from error
    finally:
        switches.set_tqdm_hook(hook)
