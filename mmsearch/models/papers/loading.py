"""A paper recipe's checkpoint, to and from its scorer."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmsearch.encoders.base import ImageEncoder
from mmsearch.encoders.cnn import Cnn
from mmsearch.models.checkpoint import Checkpoint, write_checkpoint
from mmsearch.models.papers.bi_lstm import BiLstm, BiLstmConfig
from mmsearch.models.papers.head import ReconstructionHead
from mmsearch.models.papers.scorer import PaperScorer, Usage
from mmsearch.models.papers.visual_memory import VisualMemory, VisualMemoryConfig
from mmsearch.models.papers.vocabulary import Vocabulary


def paper_scorer(checkpoint: Checkpoint, encoder: ImageEncoder) -> PaperScorer:
    config, head = checkpoint.config, None
    network: BiLstm | VisualMemory
    with torch.device("meta"):  # nothing is drawn from the caller's random numbers
        if config["recipe"].startswith("bi-"):
            network = BiLstm(BiLstmConfig(**config["network"]))
        else:
            network = VisualMemory(VisualMemoryConfig(**config["network"]))
        if config["recipe"] != "visual-memory":
            head = ReconstructionHead(network.config.words, network.config.features)
    network.load_state_dict(_part(checkpoint, "network"), assign=True)
    if head is not None:
        head.load_state_dict(_part(checkpoint, "head"), assign=True)
    vocabulary, usage = Vocabulary(**config["vocabulary"]), Usage(**config["usage"])
    return PaperScorer(checkpoint.id, encoder, vocabulary, network, head, usage)


def tuned_encoder(checkpoint: Checkpoint, device: torch.device) -> Cnn | None:
    """The CNN that was fine-tuned with this checkpoint, if one was."""
    weights = _part(checkpoint, "encoder")
    return Cnn(checkpoint.config["encoder"], device, weights) if weights else None


def save_scorer(scorer: PaperScorer, folder: Path, recipe: str, record: Mapping[str, Any]) -> None:
    """`record` says how it was trained."""
    encoder = scorer.encoder
    parts = {
        "network": scorer.network.state_dict(),
        "head": {} if scorer.head is None else scorer.head.state_dict(),
        "encoder": isinstance(encoder, Cnn) and encoder.tuned or {},
    }
    config = {
        "recipe": recipe,
        "encoder": encoder.architecture if isinstance(encoder, Cnn) else encoder.name,
        "encoder_identity": encoder.identity,
        "training": record,
        "network": asdict(scorer.network.config),
        "usage": asdict(scorer.usage),
        "vocabulary": asdict(scorer.vocabulary),
    }
    tensors = {f"{part}.{k}": v for part, weights in parts.items() for k, v in weights.items()}
    write_checkpoint(folder, config, tensors)


def _part(checkpoint: Checkpoint, part: str) -> dict[str, Tensor]:
    named = ((name.partition("."), tensor) for name, tensor in checkpoint.tensors.items())
    return {rest: tensor for (first, _, rest), tensor in named if first == part}
