"""Someone else's code as an encoder: a user's own object, or a model of `transformers`."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from mmsearch.encoders.base import DualEncoder
from mmsearch.errors import InputError, ModelError
from mmsearch.photos.decoding.decode import ImageSource, load_image
from mmsearch.runtime import forks
from mmsearch.runtime.iteration import chunks

OBJECT_PREFIX = "object:"  # so that a user's name is never taken for the hub's


class Adapter(DualEncoder):
    """`inner` takes lists of PIL images and of texts, and does its own resizing."""

    side = 512

    def __init__(self, inner: Any, name: str, identity: str, device: torch.device) -> None:
        self.inner, self.name, self.device = inner, name, device
        self._running = forks.Lock()  # it may not expect threads
        self.dimension = 0
        self.dimension = self.encode_sentences(["a photo"]).shape[1]
        self.identity = f"{identity}:{self.dimension}"

    @property
    def batch_size(self) -> int:
        return min(super().batch_size, 32)  # its photos are held at a larger size than ours

    def prepare(self, source: ImageSource) -> np.ndarray:
        """The photo in its own shape, boxed in an array so that batches stack like any others."""
        image, box = load_image(source, min_side=self.decode_side), np.empty((), object)
        box[()] = image.reduce(max(1, min(image.size) // self.decode_side))
        return box

    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        images = list(pixels if pixels.dtype == object else map(Image.fromarray, pixels))
        return self._encode("encode_images", images)

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        return self._encode("encode_sentences", sentences)

    def _encode(self, method: str, items: Sequence[Any]) -> np.ndarray:
        parts = []
        for batch in chunks(items, self.batch_size):
            with self._running, torch.no_grad():
                given = getattr(self.inner, method)(list(batch))
            parts.append(self._checked(given, len(batch), f"{method} of the encoder {self.name}"))
        return np.concatenate(parts) if parts else np.zeros((0, self.dimension), np.float32)

    def _checked(self, given: Any, count: int, source: str) -> np.ndarray:
        try:
            rows = [row if torch.is_tensor(row) else torch.tensor(np.array(row)) for row in given]
            vectors = torch.stack(rows).detach().cpu().double()
        except (TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{source} must return an array of numbers ({error}).") from error
        shape = (count, self.dimension or max(vectors.shape[-1], 1))
        if vectors.shape != shape:
            raise ModelError(
                f"{source} returned the shape {tuple(vectors.shape)}, not {shape}. It must give "
                "one vector for each item, of the same length for images and for sentences."
            )
        if not vectors.isfinite().all():
            raise ModelError(f"{source} returned NaN or infinity. Check its weights and precision.")
        vectors[~vectors.any(1)] = 1  # zero has no direction, so it gets one that favours no axis
        return F.normalize(vectors).float().numpy()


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
