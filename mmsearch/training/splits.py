"""Which photos train a model, and which validate it."""

import logging
from pathlib import Path

import numpy as np

from mmsearch.datasets.captions import UNSPLIT
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.datasets.loading import find_splits, read_split
from mmsearch.errors import DatasetError

logger = logging.getLogger(__name__)
FEWEST_TO_HOLD_OUT, MOST_HELD_OUT = 50, 1000  # photos


def training_splits(folder: Path) -> tuple[Dataset, Dataset]:
    """The training and validation data. Without a validation split, a tenth is held out."""
    splits = find_splits(folder)
    if (split := splits.get("train") or splits.get(UNSPLIT)) is None:
        raise DatasetError(
            f"{folder} has no split 'train', only {', '.join(map(repr, splits))}. "
            "Give a folder that has one, or the captions file to train on."
        )
    data = read_split(split)
    if "val" in splits:
        return data, read_split(splits["val"])
    if len(data.images) < FEWEST_TO_HOLD_OUT:
        logger.warning("Too few photos to hold any out: validating on the training pairs.")
        return data, data
    order = np.random.default_rng(0).permutation(len(data.images))
    held_out = min(len(order) // 10, MOST_HELD_OUT)
    return with_images(data, np.sort(order[held_out:])), with_images(data, order[:held_out])
