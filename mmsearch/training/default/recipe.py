"""The shipped model's training, from captioned photos to a checkpoint."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmsearch.datasets.dataset import Dataset, digest
from mmsearch.datasets.loading import Source, load_dataset
from mmsearch.encoders.base import DualEncoder
from mmsearch.encoders.siglip import DEFAULT
from mmsearch.evaluation.caption_metrics import check_installed
from mmsearch.models.checkpoint import Checkpoint, write_checkpoint
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.training.default.confidence import fit_confidence
from mmsearch.training.default.fusion import fit_captions, fit_ranking
from mmsearch.training.default.language import fit_language
from mmsearch.training.default.material import read_text_only
from mmsearch.training.default.settings import DefaultSettings
from mmsearch.training.default.things import CORPUS_LEAST, find_things
from mmsearch.training.default.visual import fit_visual
from mmsearch.training.run_folder import claim_folder


def train_default(
    source: Source,
    training: Dataset,
    validation: Dataset,
    out: Path,
    *,
    encoder: DualEncoder,
    seed: int,
    settings: DefaultSettings,
) -> None:
    check_installed("Training the default recipe")
    text_only = read_text_only(source)
    tuning = [validation]
    if settings.tune_on:
        tuning.append(load_dataset(settings.tune_on, split="val"))
    for data in (training, *tuning):  # an unreadable photo stops us before anything is written
        encoder.cached_images(data.images)
    fixed = {k: v for k, v in asdict(settings).items() if k not in ("epochs", "tune_on")}
    identity = {"recipe": "default", "seed": seed, "data": digest(training, validation), **fixed}
    identity["encoder"] = None if encoder.identity == DEFAULT.identity else encoder.identity
    with claim_folder(out, identity | {"text_only": len(text_only)}) as state:
        vocabulary, network = fit_language(
            encoder, training, validation, text_only, settings, seed, state / "network.safetensors"
        )
        tensors = {f"network.{name}": each.half() for name, each in network.state_dict().items()}
        tensors |= fit_visual(encoder, training, seed)
        config: dict[str, Any] = {
            "recipe": "default",
            "encoder": encoder.name,
            "encoder_identity": encoder.identity,
            "network": asdict(network.shape),
            "fusion": {},
            "words": vocabulary.words,
        }
        scorer = DefaultScorer(Checkpoint("unfitted", config, tensors), encoder)
        fit_ranking(scorer, tuning)
        fit_captions(scorer, validation)
        corpus = training.sentences + [caption for group in text_only for caption in group]
        fit_confidence(scorer, tuning, find_things(corpus, least=CORPUS_LEAST), seed)
        write_checkpoint(out, config | {"fusion": asdict(scorer.fusion)}, tensors)
