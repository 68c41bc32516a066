"""Which model a collection uses. Until it is asked for, torch is not imported."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmsearch import forks
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Revision
from mmsearch.errors import ModelError

if TYPE_CHECKING:
    from mmsearch.models.model import Model
    from mmsearch.models.scorer import Scorer


class ModelChoice:
    """The model that was asked for, or else one that suits the catalogue's vectors."""

    def __init__(self, catalog: Catalog, wanted: Any, device: Any) -> None:
        named = wanted is None or isinstance(wanted, str | os.PathLike)
        if isinstance(wanted, str | os.PathLike) and Path(wanted).expanduser().is_dir():
            wanted = Path(wanted).expanduser().resolve()
        self._catalog, self._wanted, self._device = catalog, wanted, device
        self._model: Model | None = None
        self._loading = forks.Lock()
        if device not in (None, "cpu"):
            from mmsearch.devices import choose_device

            choose_device(device)
        if not named:
            self.scorer()

    @property
    def is_explicit(self) -> bool:
        return self._wanted is not None

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    def scorer(self) -> "Scorer":
        from mmsearch.models.model import scorer_of

        with self._loading:
            if self._model is None:
                revision = self._catalog.revision() if self._catalog.exists() else None
                model = self._choose(revision)
                if revision:
                    self._check(revision, scorer_of(model))
                self._model = model
            return scorer_of(self._model)

    def check(self, revision: Revision) -> None:
        """Refuse a model whose encoder did not make the catalogue's vectors."""
        self._check(revision, self.scorer())

    def record(self) -> tuple[str, bytes | None]:
        """The model's name and its folder, for a new catalogue."""
        from mmsearch.models.checkpoint import SHIPPED, read_checkpoint

        scorer = self.scorer()
        if self._wanted is None or scorer.id == read_checkpoint(SHIPPED).id:
            return "default", None
        folder = self._wanted if isinstance(self._wanted, Path) else getattr(scorer, "folder", None)
        return scorer.id, os.fsencode(folder) if folder else None

    def close(self) -> None:
        self._model = None

    def _choose(self, revision: Revision | None) -> "Model":
        from mmsearch.models.model import Model, scorer_of
        from mmsearch.recipes.loading import load_model

        if isinstance(self._wanted, Model):
            return self._wanted
        model = load_model(self._wanted, device=self._device)
        other = revision and revision.encoder_identity != scorer_of(model).encoder.identity
        recorded = revision and revision.checkpoint
        if other and self._wanted is None and recorded and os.path.isdir(recorded):
            return load_model(os.fsdecode(recorded), device=self._device)
        return model

    def _check(self, revision: Revision, scorer: "Scorer") -> None:
        if (identity := scorer.encoder.identity) != revision.encoder_identity:
            raise ModelError(
                f"The collection {self._catalog.folder} holds vectors of the encoder "
                f"{revision.encoder_identity}, but the model stands on {identity}. Pass a model= "
                f"that was trained on {revision.encoder}, or add the photos to a new collection."
            )
