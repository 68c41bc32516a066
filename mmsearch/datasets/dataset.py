"""Photos with their captions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class Dataset:
    """Sentence `i` describes `images[image_index[i]]`.

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> data.images[data.image_index[0]], data.sentences[0]
    """

    images: list[Path]
    sentences: list[str]
    image_index: np.ndarray

    def __repr__(self) -> str:
        return f"<mmsearch.Dataset of {len(self.images)} images, {len(self.sentences)} sentences>"
