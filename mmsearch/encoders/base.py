"""What encoders offer: pixels to vectors, and for some of them words to the same space."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image

from mmsearch.encoders.cache import cached_vectors
from mmsearch.index.regions import ROW_BYTES, has_regions
from mmsearch.photos.decoding.decode import ImageSource, load_image
from mmsearch.runtime.iteration import chunks, read_ahead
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

    def encode_with_regions(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Those vectors, and uint8 [photos, ROW_BYTES] if this encoder gives regions."""
        return self.encode_pixels(pixels), None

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
        empty = np.empty((0, self.dimension), np.float32)
        return np.concatenate([empty, *map(self.encode_pixels, self._batches(sources))])

    def images_with_regions(
        self, sources: Sequence[ImageSource], *, cache: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """As `encode_with_regions`. With `cache`, the sources are paths."""
        encode: Any = self.cached_images if cache else self.encode_images
        if not has_regions(self.identity) or not sources:
            return encode(sources), None

        def joined(some: Any) -> np.ndarray:
            seen: Iterator[Any] = map(self.encode_with_regions, self._batches(some))
            return np.vstack([np.c_[vectors.view(np.uint8), rows] for vectors, rows in seen])

        paths, key = cast(Sequence[Path], sources), f"{self.cache_key}:regions"
        both = cached_vectors(key, paths, joined, np.uint8) if cache else joined(sources)
        return both[:, :-ROW_BYTES].copy().view(np.float32), both[:, -ROW_BYTES:]

    def cached_images(self, paths: Sequence[Path]) -> np.ndarray:
        """`encode_images` through the feature cache."""
        if has_regions(self.identity) and paths:
            return self.images_with_regions(paths, cache=True)[0]
        return cached_vectors(self.cache_key, paths, self.encode_images)

    def _batches(self, sources: Sequence[ImageSource]) -> Iterator[np.ndarray]:
        prepared = read_ahead(self.prepare, sources, ahead=2 * self.batch_size)
        with progress_bar("Encoding", total=len(sources), unit="photo") as bar:
            for batch in chunks(prepared, self.batch_size):
                yield np.stack(batch)
                bar.update(len(batch))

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
