"""Flickr8k's photos with the German descriptions of Multi30k (Elliott et al. 2016)."""

from pathlib import Path

import pandas as pd

import mmsearch
from mmsearch.datasets.dataset import Dataset
from mmsearch.datasets.loading import as_dataset


def in_german(data: Path, split: str) -> Dataset:
    """Only the photos that have one. `split` is "dev" or "test"."""
    photos = mmsearch.load_dataset(data / "flickr8k", split=split).images
    table = pd.read_csv(data / "german" / f"{split}.csv", header=0, names=["image", "caption"])
    table["image"] = table["image"].map({path.name: path for path in photos})
    return as_dataset(table)
