"""One call from a folder of captioned photos to a checkpoint."""

import os
from pathlib import Path
from typing import Any

import torch

from mmsearch.arguments import as_user_path, check_count, warn
from mmsearch.datasets.dataset import Dataset
from mmsearch.datasets.loading import Source, SplitNames
from mmsearch.encoders.adapter import ObjectEncoder
from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.loading import load_encoder
from mmsearch.encoders.siglip import DEFAULT
from mmsearch.errors import InputError
from mmsearch.models.captioner import DEFAULT_CAPTIONER
from mmsearch.models.model import Model, scorer_of
from mmsearch.papers.recipes import RECIPES, choose_settings
from mmsearch.papers.trainer import train_paper_recipe
from mmsearch.registry.loading import load_model
from mmsearch.runtime.devices import choose_device
from mmsearch.training.default.recipe import train_default
from mmsearch.training.default.settings import DefaultSettings, FineTuningSettings, check_settings
from mmsearch.training.fine_tuning.recipe import fine_tune
from mmsearch.training.splits import training_splits

FEWEST_FROM_NOTHING = 500  # photos


def train(
    recipe: str | Model,
    dataset_folder: Source,
    *,
    out: str | os.PathLike[str],
    split: SplitNames | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Fine-tune a model, or train a recipe from nothing. Returns the checkpoint in `out`, loaded.

    Recipes: "default"; "bi-lstm", "bi-s-lstm" and "bi-f-lstm" (Wang et al. 2016);
    "visual-memory", "rnn" and "rnn-if" (Chen & Zitnick 2014). The same call resumes a run that
    was stopped. Settings such as `epochs` and `encoder` are in docs/training.md.

    >>> tuned = mmsearch.train(mmsearch.load_model(), "shop", out="shop/tuned", epochs=1)
    >>> model = mmsearch.train("bi-lstm", "flickr8k", out="runs/bi-lstm", epochs=4)
    >>> model.caption("dog.jpg")
    """
    if not isinstance(recipe, Model) and recipe not in ("default", *RECIPES):
        raise InputError(
            f"recipe must be one of default, {', '.join(RECIPES)}, not {recipe!r}. To fine-tune a "
            "checkpoint, pass mmsearch.load_model(folder), or use --fine-tune."
        )
    seed = check_count("seed", seed, least=0)
    source, folder = dataset_folder, as_user_path(out, "The checkpoint's folder, out=,").absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={str(out)!r} is a file. Name a folder for the checkpoint.")

    if isinstance(recipe, Model):
        scorer, tuning = scorer_of(recipe), check_settings(FineTuningSettings, settings)
        if device is not None and choose_device(device) != scorer.encoder.device:
            raise InputError("A model is fine-tuned on its own device. Give load_model that one.")
        splits = training_splits(source, split, hold_out=False)
        fine_tune(scorer, *splits, folder, seed=seed, settings=tuning)
        return _load(folder, scorer.encoder, getattr(scorer, "captioner_name", DEFAULT_CAPTIONER))
    chosen = choose_device(device)
    if recipe == "default":
        given = settings.pop("encoder", None)
        known, splits = check_settings(DefaultSettings, settings), _from_nothing(source, split)
        encoder = load_encoder(DEFAULT.name if given is None else given, chosen)
        train_default(source, *splits, folder, encoder=encoder, seed=seed, settings=known)
        return _load(folder, encoder)
    checked, splits = choose_settings(recipe, settings), _from_nothing(source, split)
    train_paper_recipe(recipe, *splits, folder, device=chosen, seed=seed, settings=checked)
    return load_model(folder, device=chosen)


def _from_nothing(source: Source, split: SplitNames | None) -> tuple[Dataset, Dataset]:
    training, validation = training_splits(source, split)
    if len(training.images) < FEWEST_FROM_NOTHING:
        warn(
            f"A recipe trains from nothing, and {len(training.images)} photos are too few for "
            "that: the model will know only their words. To start from what the shipped model "
            "knows, fine-tune it: mmsearch.train(mmsearch.load_model(), ...), or --fine-tune."
        )
    return training, validation


def _load(folder: Path, encoder: ImageEncoder, captioner: str = DEFAULT_CAPTIONER) -> Model:
    own = encoder.inner if isinstance(encoder, ObjectEncoder) else None  # others load by name
    return load_model(folder, encoder=own, device=encoder.device, captioner=captioner)
