"""One collection's catalogue, model and indexes, each opened when it is first needed."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Head
from mmsearch.catalog.roots import Roots, read_roots
from mmsearch.catalog.writer import Writer
from mmsearch.errors import CollectionError, InputError, ModelError

if TYPE_CHECKING:
    from mmsearch.collection.snapshot import Searcher
    from mmsearch.models.model import Model
    from mmsearch.models.scorer import Scorer

Value = TypeVar("Value")
Kind = Literal["photos", "sentences"]
REMEMBERED_VALUES, REMEMBERED_BYTES = 4096, 64_000_000


class Store:
    """Safe to share between threads. Until `scorer` is asked for, torch is not imported."""

    def __init__(self, path: Any, model: Any, device: Any, database: Any, index: Any) -> None:
        self.folder = as_folder(path)
        self.catalog = Catalog(self.folder, database)
        self.database = self.catalog.database
        if index is not None and not isinstance(index, str):
            raise InputError(f"index= takes a FAISS factory string, not {index!r}.")
        self._named = model is None or isinstance(model, str | os.PathLike)
        if isinstance(model, str | os.PathLike) and Path(model).expanduser().is_dir():
            model = Path(model).expanduser().resolve()
        self._wanted_model, self._device, self._index = model, device, index
        self._model: Model | None = None
        self._searchers: dict[Kind, Searcher] = {}
        self._opening = threading.RLock()
        self._remembered: tuple[str, dict[Hashable, Any], list[int]] = ("", {}, [0])
        self.catalog.exists()
        if device not in (None, "cpu"):
            from mmsearch.devices import choose_device

            choose_device(device)
        if not self._named:
            self.load_model()

    def head(self) -> Head:
        """The state now, of a collection that must exist."""
        if not self.catalog.exists():
            raise CollectionError(
                f"There is no collection at {self.folder}: nothing was ever added to it. "
                "Check the path and database=, or add photos first."
            )
        return self.catalog.head()

    @property
    def scorer(self) -> "Scorer":
        from mmsearch.models.model import scorer_of

        return scorer_of(self._model or self.load_model())

    def load_model(self) -> "Model":
        from mmsearch.models.model import scorer_of

        with self._opening:
            if self._model is None:
                head = self.catalog.head() if self.catalog.exists() else None
                model = self._choose_model(head)
                encoder = scorer_of(model).encoder
                if head:
                    self._check_encoder(head, encoder.identity)
                if self._index not in (None, "auto"):
                    from mmsearch.index.factory import check_factory

                    check_factory(self._index, encoder.dimension)
                self._model = model
            return self._model

    def searcher(self, kind: Kind = "photos") -> "Searcher":
        if (searcher := self._searchers.get(kind)) is None:
            with self._opening:
                searcher = self._searchers.get(kind) or self._open_searcher(kind)
                self._searchers[kind] = searcher
        return searcher

    def create(self) -> None:
        """Make the collection, unless it exists."""
        if not self.catalog.exists():
            encoder, wanted = self.scorer.encoder, self._wanted_model
            folder = wanted if isinstance(wanted, Path) else getattr(self.scorer, "folder", None)
            checkpoint = os.fsencode(folder) if folder else None
            self.catalog.create(encoder.name, encoder.identity, encoder.dimension, checkpoint)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """One transaction, once `model=` and `index=` are known to suit the collection."""
        if self._wanted_model is not None or self._index is not None:
            self.load_model()
        with self.catalog.write() as writer:
            if self._model is not None:  # another process may have made the collection meanwhile
                self._check_encoder(writer.head, self.scorer.encoder.identity)
            if (factory := self._factory(writer.head)) != writer.head.index_factory:
                writer.set_index_factory(factory)
            yield writer

    def update_index(self, kind: Kind = "photos") -> None:
        """After the last write of a call. If that needed no model, the next search catches up."""
        if self._model is not None:
            self.searcher(kind).update()

    def remembered(self, head: Head, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, kept until the next revision. Never change what it returns."""
        token, values, size = self._remembered
        if token != head.token or len(values) > REMEMBERED_VALUES or size[0] > REMEMBERED_BYTES:
            token, values, size = self._remembered = head.token, {}, [0]
        if key not in values:
            values[key] = value = compute()
            size[0] += getattr(value, "nbytes", 0)
        return values[key]

    def roots(self, head: Head) -> Roots:
        return self.remembered(head, "roots", lambda: read_roots(self.database))

    def close(self) -> None:
        with self._opening:
            searchers, self._searchers = self._searchers, {}
            self._model, self._remembered = None, ("", {}, [0])
        for searcher in searchers.values():
            searcher.close()
        self.catalog.close()

    def _choose_model(self, head: Head | None) -> "Model":
        from mmsearch.models.loading import load_model
        from mmsearch.models.model import Model, scorer_of

        if isinstance(self._wanted_model, Model):
            return self._wanted_model
        model = load_model(self._wanted_model, device=self._device)
        other = head and head.encoder_identity != scorer_of(model).encoder.identity
        recorded = head and head.checkpoint
        if other and self._wanted_model is None and recorded and os.path.isdir(recorded):
            return load_model(os.fsdecode(recorded), device=self._device)
        return model

    def _check_encoder(self, head: Head, identity: str) -> None:
        if identity != head.encoder_identity:
            raise ModelError(
                f"The collection {self.folder} holds vectors of the encoder "
                f"{head.encoder_identity}, but the model stands on {identity}. Pass a model= "
                f"that was trained on {head.encoder}, or add the photos to a new collection."
            )

    def _factory(self, head: Head) -> str | None:
        return None if self._index == "auto" else self._index or head.index_factory

    def _open_searcher(self, kind: Kind) -> "Searcher":
        from mmsearch.collection.snapshot import Searcher
        from mmsearch.collection.sources import PhotoSource, SentenceSource
        from mmsearch.index.source import Scoring

        head, scorer = self.head(), self.scorer
        self._check_encoder(head, scorer.encoder.identity)
        folder, device = self.folder / "snapshots" / kind, str(scorer.encoder.device)
        if kind == "sentences":
            source = SentenceSource(self.catalog, scorer)
            scoring = Scoring(scorer.id, source.dimension, lambda vectors: vectors[:, -1])
            return Searcher(source, scoring, folder, device=device)
        scoring = Scoring(scorer.id, head.dimension, scorer.photo_bias, scorer.typical_queries)
        photos = PhotoSource(self.catalog, head.dimension)
        return Searcher(photos, scoring, folder, device=device, factory=self._factory(head))


def as_user_path(path: Any, purpose: str) -> Path:
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise InputError(f"{purpose} is named by a path, not by {path!r:.80}.")
    return Path(os.path.expanduser(text))


def as_folder(path: Any) -> Path:
    folder = Path(os.path.abspath(as_user_path(path, "A collection")))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise CollectionError(f"{folder} is a file, and a collection is a folder. Name a folder.")
    return folder
