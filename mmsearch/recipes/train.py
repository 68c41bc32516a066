"""One call from a folder of captioned photos to a checkpoint."""

import os
from pathlib import Path
from typing import Any

import torch

from mmsearch.arguments import check_choice, check_count
from mmsearch.datasets.loading import Source, SplitNames
from mmsearch.devices import choose_device
from mmsearch.encoders.loading import load_encoder
from mmsearch.encoders.siglip import DEFAULT
from mmsearch.errors import InputError
from mmsearch.models.model import Model
from mmsearch.papers.recipes import RECIPES, choose_settings
from mmsearch.papers.training.trainer import train_paper_recipe
from mmsearch.recipes.loading import load_model
from mmsearch.training.default.recipe import train_default
from mmsearch.training.default.settings import check_settings
from mmsearch.training.splits import training_splits


def train(
    recipe: str,
    dataset_folder: Source,
    *,
    out: str | os.PathLike[str],
    split: SplitNames | None = None,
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
    check_choice("recipe", recipe, ("default", *RECIPES))
    seed, chosen = check_count("seed", seed, least=0), choose_device(device)
    if not isinstance(out, str | os.PathLike) or not os.fspath(out):
        raise InputError(f"out must be a folder's path, not {out!r}.")
    if isinstance(dataset_folder, str) and not dataset_folder:
        raise InputError("dataset_folder must be a folder's path, not ''.")
    source, folder = dataset_folder, Path(out).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={str(out)!r} is a file. Name a folder for the checkpoint.")
    if recipe == "default":
        given = settings.pop("encoder", None)
        known = check_settings(settings)
        splits = training_splits(source, split)
        encoder = load_encoder(DEFAULT.name if given is None else given, chosen)
        train_default(source, *splits, folder, encoder=encoder, seed=seed, settings=known)
        return load_model(folder, encoder=None if given is None else encoder, device=chosen)
    checked = choose_settings(recipe, settings)
    splits = training_splits(source, split)
    train_paper_recipe(recipe, *splits, folder, device=chosen, seed=seed, settings=checked)
    return load_model(folder, device=chosen)
