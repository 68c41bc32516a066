"""From a model and a user's captioned photos to a checkpoint that knows both."""

import logging
from dataclasses import asdict
from pathlib import Path

from mmsearch.datasets.dataset import Dataset, digest
from mmsearch.errors import DatasetError, ModelError
from mmsearch.models.adaptation import stems, with_adaptation
from mmsearch.models.checkpoint import (
    FINE_TUNED,
    SHIPPED,
    Checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.encoder_only import EncoderScorer
from mmsearch.models.scorer import Scorer
from mmsearch.training.default.settings import FineTuningSettings
from mmsearch.training.epochs import seeded
from mmsearch.training.fine_tuning.language import tune_language
from mmsearch.training.fine_tuning.strength import fit_adaptation
from mmsearch.training.fine_tuning.visual import Scored
from mmsearch.training.run_folder import claim_folder

logger = logging.getLogger(__name__)


def fine_tune(
    scorer: Scorer,
    training: Dataset,
    validation: Dataset,
    out: Path,
    *,
    seed: int,
    settings: FineTuningSettings,
) -> None:
    if not isinstance(scorer, DefaultScorer | EncoderScorer):
        raise ModelError(
            f"{scorer.id} is of a paper's recipe, which cannot be fine-tuned on new data. Train "
            "that recipe anew, or fine-tune the shipped model, mmsearch.load_model()."
        )
    if len(training.images) < 2:
        raise DatasetError("Fine-tuning learns what tells photos apart. Give it two or more.")
    encoder, scored = scorer.encoder, Scored.of(scorer, training)
    encoder.cached_images(validation.images)  # a bad photo stops us before anything is written
    base = scorer.checkpoint or Checkpoint(scorer.id, {}, {})
    identity = {"model": base.id, "seed": seed, "data": digest(training, validation)}
    identity |= {name: value for name, value in asdict(settings).items() if name != "epochs"}
    with claim_folder(out, {"recipe": FINE_TUNED, **identity}) as state:
        everyday = {stem for w in read_checkpoint(SHIPPED).config["words"] for stem in stems(w)}
        with seeded(seed, encoder.device):
            adaptation = fit_adaptation(scored, everyday)
        logger.info("The visual score is adapted at strength %s of 1.", adaptation.config.strength)
        tuned = with_adaptation(base, adaptation)
        config, tensors = tuned.config, tuned.tensors
        config |= {"recipe": FINE_TUNED, "started_from": base.id}
        config |= {"encoder": encoder.name, "encoder_identity": encoder.identity}
        if isinstance(scorer, DefaultScorer):
            vocabulary, network = tune_language(
                scorer, training, validation, settings, seed, state / "network.safetensors"
            )
            config |= {"network": asdict(network.shape), "words": vocabulary.words}
            tensors |= {f"network.{k}": v.half() for k, v in network.state_dict().items()}
        write_checkpoint(out, config, tensors)
