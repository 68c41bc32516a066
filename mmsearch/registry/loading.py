"""From a name or a folder to a model."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch

from mmsearch.arguments import as_user_path
from mmsearch.encoders.base import DualEncoder
from mmsearch.encoders.loading import load_encoder
from mmsearch.errors import ModelError
from mmsearch.models.captioner import DEFAULT_CAPTIONER
from mmsearch.models.checkpoint import FINE_TUNED, SHIPPED, Checkpoint, read_checkpoint
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.encoder_only import EncoderScorer
from mmsearch.models.model import Model, scorer_of
from mmsearch.models.scorer import Scorer
from mmsearch.papers.recipes import RECIPES
from mmsearch.papers.scorer import paper_encoder, paper_scorer
from mmsearch.runtime import forks
from mmsearch.runtime.devices import blaming_gpu, choose_device

_loaded: WeakValueDictionary[tuple[object, ...], Model] = WeakValueDictionary()
_loading = forks.Lock()


def load_model(
    source: str | os.PathLike[str] | None = None,
    *,
    encoder: Any = None,
    device: str | torch.device | None = None,
    captioner: str | os.PathLike[str] = DEFAULT_CAPTIONER,
) -> Model:
    """The shipped model, the checkpoint in the folder `source`, or another encoder alone.

    encoder: a name on the Hugging Face hub, a folder, or an object with `.name`,
        `.encode_images(PIL images)` and `.encode_sentences(texts)`. Alone, it ranks by its visual
        score. With `source`, it supplies the encoder that the checkpoint was trained on.
    captioner: the SmolVLM model behind effort="deep", by its name on the hub or its folder.

    Loading the same weights on the same device again gives the same object.

    >>> mmsearch.load_model().caption("dog.jpg")
    >>> mmsearch.load_model("runs/bi-lstm", device="cpu")
    """
    chosen, captioner = choose_device(device), os.fspath(captioner)
    folder = None if source is None and encoder is not None else _folder(source)
    checkpoint = None if folder is None else read_checkpoint(folder)
    given = None if encoder is None else load_encoder(encoder, chosen)
    key = (checkpoint and checkpoint.id, id(given), chosen, captioner)
    with _loading:
        if (model := _loaded.get(key)) is None:
            model = _loaded[key] = Model(_build(checkpoint, given, chosen, captioner))
        if (scorer := scorer_of(model)).folder != SHIPPED:  # a copy of the shipped model is that
            scorer.folder = folder
            named = isinstance(encoder, str | os.PathLike)
            options = {"encoder": given.name if given and named else encoder, "device": device}
            scorer.reload = partial(load_model, folder, captioner=captioner, **options)
    return model


def _folder(source: object) -> Path:
    if source is None or source == "default":
        return SHIPPED
    folder = as_user_path(source, "A model's checkpoint")
    if folder.is_dir():
        return folder.resolve()
    if source in RECIPES:
        raise ModelError(
            f"No weights ship for {source}. Train them, then load the folder: "
            f"mmsearch train {source} DATASET_FOLDER --out runs/{source}"
        )
    raise ModelError(f"There is no checkpoint folder {folder}. Check the path.")


def _build(
    checkpoint: Checkpoint | None, given: DualEncoder | None, device: torch.device, captioner: str
) -> Scorer:
    if checkpoint is None:
        assert given is not None
        return EncoderScorer(given, captioner)
    config = checkpoint.config
    recipe = config["recipe"]
    of_paper = recipe in RECIPES
    if not of_paper and recipe not in ("default", FINE_TUNED):
        raise ModelError(f"Unknown recipe {recipe!r} in the checkpoint. Upgrade mmsearch.")
    try:
        encoder = given or (
            paper_encoder(checkpoint, device)
            if of_paper
            else load_encoder(config["encoder"], device)
        )
        if config["encoder_identity"] != encoder.identity:
            raise ModelError(
                f"The checkpoint was trained on the encoder {config['encoder_identity']}, "
                f"but {encoder.name} is {encoder.identity}. Pass the right one as encoder=, "
                "or train it again."
            )
        with blaming_gpu(device):
            if of_paper:
                return paper_scorer(checkpoint, encoder)
            has_network = recipe == "default" or "network" in config
            if not has_network and isinstance(encoder, DualEncoder):
                return EncoderScorer(encoder, captioner, checkpoint)
            return DefaultScorer(checkpoint, encoder, captioner)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"The checkpoint's config.json and weights do not fit together ({error}). "
            "Restore the folder from a copy, or train it again."
        ) from error
