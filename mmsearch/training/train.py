"""One call from a folder of captioned photos to a checkpoint."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmsearch.arguments import check_choice, check_count
from mmsearch.datasets.captions import UNSPLIT
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.datasets.loading import find_splits, read_split
from mmsearch.devices import choose_device
from mmsearch.errors import DatasetError, InputError
from mmsearch.models.loading import PAPER_RECIPES, load_model
from mmsearch.models.model import Model
from mmsearch.training.default.recipe import train_default
from mmsearch.training.default.settings import check_settings
from mmsearch.training.papers import train_paper_recipe
from mmsearch.training.settings import choose_settings

logger = logging.getLogger(__name__)
FEWEST_TO_HOLD_OUT, MOST_HELD_OUT = 50, 1000  # photos


def train(
    recipe: str,
    dataset_folder: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    device: str | torch.device | None = None,
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Train a recipe, write its checkpoint to the folder `out`, and return it loaded.

    Recipes: "default"; "bi-lstm", "bi-s-lstm" and "bi-f-lstm" (Wang et al. 2016);
    "visual-memory", "rnn" and "rnn-if" (Chen & Zitnick 2014). The same call resumes a run that
    was stopped. Settings such as `epochs`, `preset` and `encoder` are in docs/training.md.

    >>> model = mmsearch.train("bi-lstm", "flickr8k", out="runs/bi-lstm", epochs=4)
    >>> model.caption("dog.jpg")
    """
    check_choice("recipe", recipe, ("default", *PAPER_RECIPES))
    seed, chosen = check_count("seed", seed, least=0), choose_device(device)
    for name, path in {"dataset_folder": dataset_folder, "out": out}.items():
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"{name} must be a folder's path, not {path!r}.")
    source, folder = Path(dataset_folder).expanduser(), Path(out).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={str(out)!r} is a file. Name a folder for the checkpoint.")
    if recipe == "default":
        known = check_settings(settings)
        splits = training_splits(source)
        train_default(source, *splits, folder, device=chosen, seed=seed, settings=known)
    else:
        checked = choose_settings(recipe, settings)
        splits = training_splits(source)
        train_paper_recipe(recipe, *splits, folder, device=chosen, seed=seed, settings=checked)
    return load_model(folder, device=chosen)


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
