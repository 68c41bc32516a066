"""The public face of a collection. Whatever needs torch is imported where it is first used."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

from mmsearch.arguments import DUPLICATE_SIMILARITY, Depth, Effort, check_sentences
from mmsearch.collection import editing, inventory
from mmsearch.collection.hits import Hit, Hits, SentenceHit
from mmsearch.collection.queries import check_options, check_query, image_vector
from mmsearch.collection.report import AddReport, Summary, tallying
from mmsearch.collection.store import Store
from mmsearch.collection.values import check_metadata
from mmsearch.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from mmsearch.display.explanation import Explanation
    from mmsearch.models.model import Model
    from mmsearch.photos.source import ImageSource

PathName = str | os.PathLike[str]
Paths = PathName | Iterable[PathName]
Id = str | int | Hit
Ids = Id | Iterable[Id]
Texts = str | Iterable[str]
Fields = Mapping[str, Any]


class Collection:
    """Photos to search, kept in the folder `path`. The first write creates it.

    `model` is a model or a checkpoint's folder, `database` a PostgreSQL address for the catalogue,
    and `index` a FAISS factory string, or "auto". Threads may share one Collection.

    >>> with mmsearch.Collection("indexes/holiday") as photos:
    ...     photos.add("~/Pictures")
    ...     hits = photos.search("a dog jumping into a lake")
    """

    def __init__(
        self,
        path: PathName,
        *,
        model: "Model | PathName | None" = None,
        device: "str | torch.device | None" = None,
        database: str | None = None,
        index: str | None = None,
    ) -> None:
        self._store = Store(path, model, device, database, index)

    def __repr__(self) -> str:
        return f"<mmsearch.Collection {str(self._store.folder)!r}>"

    def __len__(self) -> int:
        return self._store.head().photo_count if self._store.catalog.exists() else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self, paths: Paths, *, exclude: Paths | None = None, cluster: str | None = None
    ) -> AddReport:
        """Add folders or files, or refresh them. Only what is new or edited is encoded.

        `exclude` has shell patterns to pass over. `cluster` is "auto" or a Ray cluster's address.

        >>> photos.add("~/Pictures", exclude=["Screenshots", "*.gif"]).added
        """
        from mmsearch.collection.refresh import refresh

        with tallying() as tally:
            refresh(self._store, paths, exclude, cluster, tally)
        return tally.report()

    def add_images(
        self,
        images: "ImageSource | Iterable[ImageSource]",
        *,
        ids: Ids | None = None,
        metadata: Fields | Iterable[Fields | None] | None = None,
    ) -> AddReport:
        """Add bytes, streams or PIL images, with no file behind them.

        A known id gets the new image, and keeps its metadata unless that is given too.

        >>> photos.add_images([upload], ids=["sku-1"], metadata=[{"colour": "red"}])
        """
        from mmsearch.collection.uploads import add_images

        with tallying() as tally:
            add_images(self._store, images, ids, metadata, tally)
        return tally.report()

    def add_vectors(
        self,
        vectors: Any,
        *,
        ids: Ids | None = None,
        metadata: Fields | Iterable[Fields | None] | None = None,
    ) -> AddReport:
        """As `add_images`, for images that are already encoded.

        >>> photos.add_vectors(model.encode_images(uploads), ids=skus)
        """
        from mmsearch.collection.uploads import add_vectors

        with tallying() as tally:
            add_vectors(self._store, vectors, ids, metadata, tally)
        return tally.report()

    def update(self, fields: Fields, *, paths: Paths | None = None, ids: Ids | None = None) -> int:
        """Set your own fields on photos or whole folders; None unsets one. Returns how many.

        >>> photos.update({"album": "Rome"}, paths="~/Pictures/2019")
        """
        return editing.update(self._store, check_metadata(fields), paths, ids)

    def remove(self, *, paths: Paths | None = None, ids: Ids | None = None) -> int:
        """Forget photos or whole folders. No file is touched. Returns how many there were.

        >>> photos.remove(ids=["sku-1"])
        """
        return editing.remove(self._store, paths, ids)

    def prune(self) -> int:
        """Forget the photos that `add` found missing, but not offline ones. Returns how many.

        >>> photos.prune()
        """
        return editing.prune(self._store)

    def search(
        self,
        query: str | None = None,
        *,
        k: int = 10,
        offset: int = 0,
        image: "ImageSource | None" = None,
        like: Id | None = None,
        without: Texts | None = None,
        effort: Effort = "standard",
        rerank: Depth = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Fields | None = None,
        group_by: str | None = None,
        min_confidence: float | None = None,
    ) -> Hits[Hit]:
        """The best `k` photos for a sentence, for an `image` or a hit to be `like`, or for both.

        `folder`, `taken` and `where` narrow the search before anything is ranked.

        >>> photos.search("a dog in a lake", taken=("2024-06", "2024-08"), without="people")
        >>> photos.search(image="query.jpg", where={"rating": {">=": 4}}, group_by="album")
        """
        options = check_options(
            k, offset, effort, rerank, without, folder, taken, where, group_by, min_confidence
        )
        sentences = check_query(query, image, like, min_confidence)
        head = self._store.head()
        vector = image_vector(self._store, head, image, like)
        from mmsearch.collection.search import Search

        search = Search(self._store, head, options)
        if vector is not None and not sentences:
            return search.by_image(vector)
        return search.by_sentences(sentences, vector)[0]

    def search_many(
        self,
        queries: Texts,
        *,
        k: int = 10,
        offset: int = 0,
        without: Texts | None = None,
        effort: Effort = "standard",
        rerank: Depth = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Fields | None = None,
        group_by: str | None = None,
        min_confidence: float | None = None,
    ) -> list[Hits[Hit]]:
        """`search` for each sentence, in batches, which is much faster than one by one.

        >>> dogs, cats = photos.search_many(["a dog", "a cat"], k=5)
        """
        options = check_options(
            k, offset, effort, rerank, without, folder, taken, where, group_by, min_confidence
        )
        sentences, head = check_sentences(queries), self._store.head()
        from mmsearch.collection.search import Search

        return Search(self._store, head, options).by_sentences(sentences, None)

    def add_sentences(self, sentences: Texts) -> int:
        """Keep sentences for `search_sentences`. Returns how many were new.

        >>> photos.add_sentences(["A dog swims.", "A cat sleeps."])
        """
        texts = check_sentences(sentences)
        from mmsearch.collection.sentences import add_sentences

        return add_sentences(self._store, texts)

    def remove_sentences(self, sentences: Texts) -> int:
        """Forget sentences. Returns how many there were.

        >>> photos.remove_sentences("A cat sleeps.")
        """
        return editing.remove_sentences(self._store, check_sentences(sentences))

    def search_sentences(
        self,
        image: "ImageSource | Hit",
        *,
        k: int = 10,
        offset: int = 0,
        effort: Effort = "standard",
        rerank: Depth = None,
    ) -> Hits[SentenceHit]:
        """The best `k` of the collection's sentences for an image, or for a hit.

        >>> photos.search_sentences("dog.jpg", k=5)[0].text
        """
        options, head = check_options(k, offset, effort, rerank), self._store.head()
        from mmsearch.collection.sentences import search_sentences

        return search_sentences(self._store, head, image, options)

    def duplicates(self, *, similarity: float = DUPLICATE_SIMILARITY) -> list[Hits[Hit]]:
        """Groups of exact and near copies. A score is the cosine to the group's first photo.

        >>> [[hit.path for hit in group] for group in photos.duplicates()]
        """
        if not (isinstance(similarity, Real) and 0 < similarity <= 1):
            raise InputError(f"similarity must be above 0 and at most 1, not {similarity!r:.80}.")
        return inventory.find_duplicates(self._store, float(similarity))

    def to_pandas(self) -> "pd.DataFrame":
        """The catalogue: each photo's id, path, state and metadata, missing photos included.

        >>> photos.to_pandas().query("state == 'missing'")
        """
        return inventory.export(self._store)

    def info(self) -> Summary:
        """Counts, and the folders that were added. The model is not loaded.

        >>> photos.info().folders
        """
        return inventory.summarise(self._store)

    def explain(self, query: str, hit: Id) -> "Explanation":
        """Why a photo scores as it does: T, I, and how much it raised each word's likelihood.

        >>> photos.explain("a dog in a lake", photos.search("a dog in a lake")[0])
        """
        [sentence] = check_sentences([query])
        from mmsearch.collection.explaining import explain

        return explain(self._store, sentence, hit)

    def browse(self, query: str = "", *, k: int = 24) -> Any:
        """A live search box for a notebook. Needs the `notebook` extra.

        >>> photos.browse("a dog")
        """
        from mmsearch.display.browse import browse

        self._store.head()
        return browse(self.search, query=query, k=k)

    def warm_up(self) -> None:
        """Load the model and the index now, so that the first search is as fast as the rest.

        >>> photos.warm_up()
        """
        self._store.scorer.warm_up()
        if self._store.catalog.exists():
            self.search("a photo of a dog")

    def close(self) -> None:
        """Let go of files, connections and the model. Using the collection opens them again.

        >>> photos.close()
        """
        self._store.close()
