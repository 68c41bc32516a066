"""What encoders offer: pixels to vectors, and for some of them words to the same space."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mmsearch.encoders.cache import cached_vectors
from mmsearch.photos.decoding.decode import ImageSource, load_image
from mmsearch.runtime.iteration import read_ahead
from mmsearch.runtime.precision import Precision
from mmsearch.runtime.progress import progress_bar


class ImageEncoder(ABC):
    """Pixels to visual vectors. Making one is cheap: its weights load on first use."""

    name: str  # what load_encoder takes
    identity: str  # weights and preprocessing, never precision
    dimension: int
    side: int  # of the square that the network sees
    device: torch.device
    precision: Precision = "fp32"
    resample = Image.Resampling.BILINEAR

    @abstractmethod
    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 [photos, side, side, 3] to float32 [photos, dimension], of unit length."""

    @property
    def batch_size(self) -> int:
        return {"cuda": 256, "mps": 32}.get(self.device.type, 8)

    @property
    def decode_side(self) -> int:
        """Decode no smaller than this, so that the resize still has detail to average."""
        return self.side * 3 // 2

    def prepare(self, source: ImageSource) -> np.ndarray:
        """Decode and squash one image to uint8 [side, side, 3]. Safe to call from threads."""
        image = load_image(source, min_side=self.decode_side)
        return np.asarray(image.resize((self.side, self.side), self.resample))

    def encode_images(self, sources: Sequence[ImageSource]) -> np.ndarray:
        """float32 [photos, dimension]. Raises PhotoError at the first unreadable one."""
        vectors = np.empty((len(sources), self.dimension), np.float32)
        prepared = read_ahead(self.prepare, sources, ahead=2 * self.batch_size)
        with progress_bar("Encoding", total=len(sources), unit="photo") as bar:
            for start in range(0, len(sources), self.batch_size):
                pixels = np.stack(list(islice(prepared, self.batch_size)))
                vectors[start : start + len(pixels)] = self.encode_pixels(pixels)
                bar.update(len(pixels))
        return vectors

    def cached_images(self, paths: Sequence[Path]) -> np.ndarray:
        """`encode_images` through the feature cache."""
        return cached_vectors(self.cache_key, paths, self.encode_images)

    @property
    def cache_key(self) -> str:
        """With the precision, so that a benchmark measures what it says."""
        return f"{self.identity}:{self.precision}"


class DualEncoder(ImageEncoder):
    """An image encoder that also reads text."""

    @abstractmethod
    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """float32 [sentences, dimension], of unit length."""

    def cached_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """`encode_sentences` through the feature cache."""
        return cached_vectors(self.cache_key, [*map(plain_text, sentences)], self.encode_sentences)


def plain_text(sentence: str) -> str:
    """Neither letter case nor spacing counts in a query."""
    return " ".join(sentence.lower().split())
