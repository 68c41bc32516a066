"""Which photos train a model, and which validate it."""

import logging

import numpy as np

from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.datasets.loading import (
    Source,
    SplitNames,
    choose_splits,
    find_splits,
    read_splits,
    source_name,
)
from mmsearch.datasets.tables import UNSPLIT
from mmsearch.errors import DatasetError

logger = logging.getLogger(__name__)
FEWEST_TO_HOLD_OUT, MOST_HELD_OUT = 50, 1000  # photos


def training_splits(
    source: Source, split: SplitNames | None = None, *, hold_out: bool = True
) -> tuple[Dataset, Dataset]:
    """The training and validation data. Without a validation split, a tenth may be held out."""
    splits = find_splits(source)
    if split is None and "train" in splits:
        split = [name for name in ("train", "restval") if name in splits]  # Karpathy's custom
    elif split is None and UNSPLIT not in splits:
        raise DatasetError(
            f"{source_name(source)} has no split 'train', only {', '.join(map(repr, splits))}. "
            "Name the one to train on with split=."
        )
    chosen = choose_splits(splits, split, source_name(source))
    data = read_splits(chosen)
    if "val" in splits and splits["val"] not in chosen:
        return data, read_splits([splits["val"]])
    if not hold_out:
        return data, data
    if len(data.images) < FEWEST_TO_HOLD_OUT:
        logger.warning("Too few photos to hold any out: validating on the training pairs.")
        return data, data
    order = np.random.default_rng(0).permutation(len(data.images))
    held_out = min(len(order) // 10, MOST_HELD_OUT)
    return with_images(data, np.sort(order[held_out:])), with_images(data, order[:held_out])
