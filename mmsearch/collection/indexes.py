"""A collection's index of photos and its index of sentences, each opened when first needed."""

from typing import TYPE_CHECKING, Any

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Revision
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.errors import InputError
from mmsearch.index.source import Scoring
from mmsearch.ranking.sources import Kind, PhotoSource, SentenceSource
from mmsearch.runtime import forks

if TYPE_CHECKING:
    from mmsearch.index.searcher import Searcher


class Indexes:
    """`factory` is the user's `index=`: a FAISS factory string, "auto", or None for the stored."""

    def __init__(self, catalog: Catalog, model: ModelChoice, factory: Any) -> None:
        if factory is not None and not isinstance(factory, str):
            raise InputError(f"index= takes a FAISS factory string, not {factory!r}.")
        self._catalog, self._model, self.factory = catalog, model, factory
        self._searchers: dict[tuple[Kind, bool], Searcher] = {}
        self._opened_for: str | None = None
        self._opening = forks.Lock()

    def searcher(self, kind: Kind = "photos", *, saves: bool = False) -> "Searcher":
        with self._opening:
            if self._opened_for != (uuid := self._catalog.last_uuid):  # it was rebuilt
                self._searchers, self._opened_for = {}, uuid
            if (kind, saves) not in self._searchers:
                self._searchers[kind, saves] = self._open(kind, saves)
            return self._searchers[kind, saves]

    def update(self, kind: Kind = "photos") -> None:
        """After the last write of a call. If that needed no model, the next search catches up."""
        if self._model.is_loaded and self._catalog.exists():
            self.searcher(kind, saves=kind == "sentences").update()

    def check_factory(self) -> None:
        if self.factory not in (None, "auto"):
            from mmsearch.index.first_pass import check_factory

            check_factory(self.factory, self._model.scorer().encoder.dimension)

    def save_factory(self) -> None:
        """Store `index=`, so that it holds for those who open the collection later."""
        revision = self._catalog.revision()
        if (factory := self._chosen_factory(revision)) != revision.index_factory:
            with self._catalog.write() as writer:
                writer.set_head(index_factory=factory)

    def close(self) -> None:
        with self._opening:
            searchers, self._searchers = self._searchers, {}
        for searcher in searchers.values():
            searcher.close()

    def _chosen_factory(self, revision: Revision) -> str | None:
        return None if self.factory == "auto" else self.factory or revision.index_factory

    def _open(self, kind: Kind, saves: bool) -> "Searcher":
        from mmsearch.index.searcher import Searcher

        revision, scorer = self._catalog.view().revision, self._model.scorer()
        self._model.check(revision, scorer)
        self.check_factory()
        device = str(scorer.encoder.device)
        if kind == "sentences":
            source = SentenceSource(self._catalog, scorer, saves=saves)
            scoring = Scoring(scorer.id, source.dimension, lambda vectors: vectors[:, -1])
            return Searcher(source, scoring, source.folder, device=device)
        photos = PhotoSource(self._catalog, revision.dimension)
        scoring = Scoring(
            scorer.id,
            revision.dimension,
            scorer.photo_bias,
            scorer.typical_queries,
            photos.handicap,
        )
        factory = self._chosen_factory(revision)
        return Searcher(photos, scoring, photos.folder, device=device, factory=factory)
