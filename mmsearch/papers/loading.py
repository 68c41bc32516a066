"""A paper recipe's checkpoint, to and from its scorer."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from mmsearch.encoders.base import ImageEncoder
from mmsearch.models.checkpoint import Checkpoint, write_checkpoint
from mmsearch.papers.cnn import Cnn, load_any_encoder
from mmsearch.papers.networks.generation import Usage
from mmsearch.papers.networks.reconstruction import LinearReconstruction
from mmsearch.papers.networks.vocabulary import PaperVocabulary
from mmsearch.papers.recipes import RECIPES
from mmsearch.papers.scorer import PaperScorer

LINEAR = "head"  # what the stored tensors of a LinearReconstruction are named


def paper_scorer(checkpoint: Checkpoint, encoder: ImageEncoder) -> PaperScorer:
    config, linear = checkpoint.config, None
    recipe = RECIPES[config["recipe"]]
    with torch.device("meta"):  # nothing is drawn from the caller's random numbers
        network = recipe.paper.network(recipe.paper.config(**config["network"]))
        if not recipe.reconstructs:
            linear = LinearReconstruction(network.config.words, network.config.features)
    network.load_state_dict(checkpoint.part("network"), assign=True)
    if linear is not None:
        linear.load_state_dict(checkpoint.part(LINEAR), assign=True)
    vocabulary, usage = PaperVocabulary(**config["vocabulary"]), Usage(**config["usage"])
    return PaperScorer(checkpoint.id, recipe, encoder, vocabulary, network, linear, usage)


def paper_encoder(checkpoint: Checkpoint, device: torch.device) -> ImageEncoder:
    """The CNN that was fine-tuned with this checkpoint, or else the encoder that it names."""
    name, weights = checkpoint.config["encoder"], checkpoint.part("encoder")
    return Cnn(name, device, weights) if weights else load_any_encoder(name, device)


def save_scorer(scorer: PaperScorer, folder: Path, record: Mapping[str, Any]) -> None:
    """`record` says how it was trained."""
    encoder = scorer.encoder
    parts = {
        "network": scorer.network.state_dict(),
        LINEAR: {} if scorer.linear is None else scorer.linear.state_dict(),
        "encoder": isinstance(encoder, Cnn) and encoder.tuned or {},
    }
    config = {
        "recipe": scorer.recipe.name,
        "encoder": encoder.architecture if isinstance(encoder, Cnn) else encoder.name,
        "encoder_identity": encoder.identity,
        "training": record,
        "network": asdict(scorer.network.config),
        "usage": asdict(scorer.usage),
        "vocabulary": asdict(scorer.vocabulary),
    }
    tensors = {f"{part}.{k}": v for part, weights in parts.items() for k, v in weights.items()}
    write_checkpoint(folder, config, tensors)
