"""Which model a collection uses. Until it is asked for, torch is not imported."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmsearch.arguments import warn
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Revision
from mmsearch.errors import InputError, ModelError
from mmsearch.runtime import forks

if TYPE_CHECKING:
    from mmsearch.models.model import Model
    from mmsearch.models.scorer import Scorer

# What a catalogue records in place of a model's id. Neither has a checkpoint's folder.
SHIPPED_MODEL, ENCODER_ALONE = "default", "encoder"


class ModelChoice:
    """The model that was asked for, or else the one that the collection remembers."""

    def __init__(self, catalog: Catalog, wanted: Any, device: Any) -> None:
        named = wanted is None or isinstance(wanted, str | os.PathLike)
        if isinstance(wanted, str | os.PathLike) and Path(wanted).expanduser().is_dir():
            wanted = Path(wanted).expanduser().resolve()
        self._catalog, self.wanted, self.device = catalog, wanted, device
        self._model: Model | None = None
        self._chosen_for: str | None = None  # the catalogue's uuid: it may be rebuilt meanwhile
        self._loading = forks.Lock()
        if device not in (None, "cpu"):
            from mmsearch.runtime.devices import choose_device

            choose_device(device)
        if not named:
            self.scorer()

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    def scorer(self) -> "Scorer":
        from mmsearch.models.model import scorer_of

        with self._loading:
            if self._model is None or self._chosen_for != self._catalog.last_uuid:
                revision = self._catalog.revision() if self._catalog.exists() else None
                model = self._choose(revision)
                if revision:
                    self.check(revision, scorer_of(model))
                self._model, self._chosen_for = model, revision.uuid if revision else None
            scorer = scorer_of(self._model)
        forks.check_gpu(scorer.encoder.device.type)
        return scorer

    def check(self, revision: Revision, scorer: "Scorer") -> None:
        """Refuse a model whose encoder did not make the catalogue's vectors."""
        if (identity := scorer.encoder.identity) != revision.encoder_identity:
            raise ModelError(
                f"The collection {self._catalog.folder} holds vectors of the encoder "
                f"{revision.encoder_identity}, but the model stands on {identity}. Pass a model= "
                f"that stands on {revision.encoder}, or add the photos to a new collection."
            )

    def record(self, scorer: "Scorer") -> tuple[str, bytes | None]:
        """The model's name and its folder, as a catalogue stores them."""
        from mmsearch.models.checkpoint import SHIPPED
        from mmsearch.models.encoder_only import EncoderScorer

        if isinstance(scorer, EncoderScorer) and scorer.checkpoint is None:
            return ENCODER_ALONE, None
        if self.wanted is None or scorer.folder == SHIPPED:
            return SHIPPED_MODEL, None
        folder = self.wanted if isinstance(self.wanted, Path) else scorer.folder
        return scorer.id, os.fsencode(folder) if folder else None

    def remember(self) -> None:
        """Make it the model of those who open the collection without `model=`."""
        self._catalog.require()
        if self.wanted is None:
            raise InputError("Say which model to remember, by opening the collection with model=.")
        scorer = self.scorer()
        name, checkpoint = self.record(scorer)
        with self._catalog.write() as writer:
            writer.set_head(model=name, checkpoint=checkpoint, encoder=scorer.encoder.name)

    def close(self) -> None:
        self._model = None

    def _choose(self, revision: Revision | None) -> "Model":
        from mmsearch.models.model import Model, scorer_of
        from mmsearch.registry.loading import load_model

        if isinstance(self.wanted, Model):
            return self.wanted
        if self.wanted is not None or revision is None or revision.model == SHIPPED_MODEL:
            return load_model(self.wanted, device=self.device)
        try:
            model = self._recorded(revision)
            self.check(revision, scorer_of(model))
            return model
        except ModelError as error:
            gone = (
                f"The collection {self._catalog.folder} was created with the model "
                f"{model_name(revision)}, which cannot be used now ({error})"
            )
        model = load_model(None, device=self.device)
        if scorer_of(model).encoder.identity != revision.encoder_identity:
            raise ModelError(
                f"{gone}. Pass a model= that stands on {revision.encoder}: the checkpoint's "
                "folder if it has moved, or mmsearch.load_model(encoder=...)."
            )
        warn(f"{gone}. The default model serves instead, so scores differ. Or pass model=.")
        return model

    def _recorded(self, revision: Revision) -> "Model":
        from mmsearch.registry.loading import load_model

        if revision.model == ENCODER_ALONE:
            return load_model(encoder=revision.encoder, device=self.device)
        if revision.checkpoint is None:
            raise ModelError("it was not loaded from a folder")
        if not os.path.isdir(revision.checkpoint):
            raise ModelError("its folder is gone")
        return load_model(os.fsdecode(revision.checkpoint), device=self.device)


def model_name(revision: Revision) -> str:
    """As it would be given to `load_model`."""
    if revision.checkpoint is not None:
        return os.fsdecode(revision.checkpoint)
    return revision.encoder if revision.model == ENCODER_ALONE else str(revision.model)
