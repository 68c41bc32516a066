"""The public face of a collection. Whatever needs torch is imported where it is first used."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mmsearch.arguments import (
    DUPLICATE_SIMILARITY,
    Depth,
    Effort,
    as_user_path,
    check_confidence,
    check_count,
    check_sentences,
)
from mmsearch.catalog.catalog import Catalog
from mmsearch.collection import editing, erasing, inventory, listing, writing
from mmsearch.collection.indexes import Indexes
from mmsearch.collection.inventory import Summary
from mmsearch.collection.model_choice import ModelChoice
from mmsearch.errors import CollectionError
from mmsearch.filters.filter import parse_filter
from mmsearch.filters.sorting import check_sort
from mmsearch.ingest.destination import Destination
from mmsearch.ingest.report import AddReport, Tally, tallying
from mmsearch.ranking.look_store import FILE_NAME, LookStore
from mmsearch.results.hits import Hit, Hits, SentenceHit
from mmsearch.search.options import Options, check_examples, check_query
from mmsearch.search.steering import examples_of

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from mmsearch.collection.duplicates import Duplicates
    from mmsearch.display.explanation import Explanation
    from mmsearch.models.model import Model
    from mmsearch.photos.source import ImageSource
    from mmsearch.search.photos import Search

PathName = str | os.PathLike[str]
Paths = PathName | Iterable[PathName]
Id = str | int | Hit
Ids = Id | Iterable[Id]
Texts = str | Iterable[str]
Fields = Mapping[str, Any]
Rows = Fields | Iterable[Fields | None]
Where = Fields | Sequence[Fields]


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
        self._catalog = Catalog(_as_folder(path), database)
        self._catalog.exists()  # refuses one that is damaged or too new
        self._model = ModelChoice(self._catalog, model, device)
        self._indexes = Indexes(self._catalog, self._model, index)
        self._looks = LookStore(self._catalog.folder / FILE_NAME)
        if self._model.is_loaded:
            self._indexes.check_factory()

    def __repr__(self) -> str:
        return f"<mmsearch.Collection {str(self._catalog.folder)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens the same collection, with the same options. It holds no password."""
        options = {"model": self._model.wanted, "device": self._model.device}
        options |= {"database": self._catalog.address, "index": self._indexes.factory}
        return partial(type(self), self._catalog.folder, **options), ()

    def __len__(self) -> int:
        return self._catalog.revision().photo_count if self._catalog.exists() else 0

    def __contains__(self, photo: object) -> bool:
        return self._catalog.exists() and listing.contains(self._catalog.view(), photo)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        paths: Paths,
        *,
        exclude: Paths | None = None,
        cluster: str | None = None,
        videos: bool | None = None,
        ocr: bool | Texts | None = None,
    ) -> AddReport:
        """Add folders or files, or refresh them. Only what is new or edited is encoded.

        `exclude` has shell patterns to leave out. `cluster` is "auto" or a Ray cluster's address.
        `videos` adds videos too, and `ocr` reads the text in photos, or names its languages.
        A folder remembers `exclude`, `videos` and `ocr`.

        >>> photos.add("~/Pictures", exclude=["Screenshots", "*.gif"]).added
        """
        from mmsearch.ingest.refresh import refresh

        with self._adding() as tally:
            refresh(self._destination(), paths, exclude, cluster, tally, videos=videos, ocr=ocr)
        return tally.report()

    def add_images(
        self,
        images: "ImageSource | Iterable[ImageSource]",
        *,
        ids: Ids | None = None,
        metadata: Rows | None = None,
        thumbnails: bool = False,
        refine: bool = False,
    ) -> AddReport:
        """Add bytes, streams, PIL images or arrays, with no file behind them.

        A known id gets the new image, and keeps its metadata unless that is given too.
        With `thumbnails`, each keeps a small JPEG, which is `hit.thumbnail`.
        With `refine`, each is also made ready for `effort="deep"`.

        >>> photos.add_images([upload], ids=["sku-1"], metadata=[{"colour": "red"}])
        """
        from mmsearch.ingest.uploads import add_images

        refiner = writing.refiner(self._catalog, self._model, self._looks) if refine else None
        with self._adding() as tally:
            add_images(self._destination(), images, ids, metadata, thumbnails, refiner, tally)
        return tally.report()

    def add_vectors(
        self,
        vectors: Any,
        *,
        ids: Ids | None = None,
        metadata: Rows | None = None,
    ) -> AddReport:
        """As `add_images`, for images that are already encoded.

        >>> photos.add_vectors(model.encode_images(uploads), ids=skus)
        """
        from mmsearch.ingest.uploads import add_vectors

        with self._adding() as tally:
            add_vectors(self._destination(), vectors, ids, metadata, tally)
        return tally.report()

    def refine(
        self,
        *,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
        cluster: str | None = None,
    ) -> int:
        """Do now what `effort="deep"` would do for each photo when a query first needs it.

        Deep searches are then fast, and need no files. Returns how many photos it looked at.

        >>> photos.refine(taken="2024", where={"rating": {">=": 4}})
        """
        narrowing, view = parse_filter(folder, taken, where, ids), self._catalog.view()
        from mmsearch.ingest.refine import refine

        with erasing.finishing(self._catalog):
            return refine(view, self._model.scorer(), self._looks, narrowing.allowed(view), cluster)

    def get(
        self,
        ids: Ids | None = None,
        *,
        paths: Paths | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        sort: str | None = None,
        k: int | None = None,
        offset: int = 0,
    ) -> Hits[Hit]:
        """Photos without a query, so with no scores. Unknown ids and paths are left out.

        They come in the order asked, or in the order added, or sorted by a field.

        >>> photos.get(["sku-7", "sku-2"])
        >>> photos.get(where={"width": {">": 100}}, sort="-taken", k=20)
        """
        start = check_count("offset", offset, least=0)
        page = slice(start, None if k is None else start + check_count("k", k))
        narrowing, order = parse_filter(folder, taken, where), check_sort(sort)
        return listing.get(self._catalog.view(), ids, paths, narrowing, order, page)

    def update(
        self,
        fields: Rows,
        *,
        paths: Paths | None = None,
        ids: Ids | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
    ) -> int:
        """Set your own fields on photos or whole folders; None unsets one. Returns how many.

        `fields` is one dict for all, or a list or a DataFrame with a row for each id or path.
        The filters choose photos as they do for `remove`.

        >>> photos.update({"album": "Rome"}, paths="~/Pictures/2019")
        >>> photos.update([{"price": 1}, {"price": 2}], ids=hits[:2])
        """
        narrowing = editing.strict_filter(folder, taken, where)
        with self._editing():
            return editing.update(self._catalog, fields, paths, ids, narrowing)

    def remove(
        self,
        *,
        paths: Paths | None = None,
        ids: Ids | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
    ) -> int:
        """Forget photos or whole folders. No file is touched. Returns how many there were.

        The filters choose among all photos, or among those that `paths` and `ids` name.

        >>> photos.remove(ids=["sku-1"])
        >>> photos.remove(taken="2019", where={"width": {"<": 100}})
        """
        narrowing = editing.strict_filter(folder, taken, where)
        with self._editing():
            removed = editing.remove(self._catalog, paths, ids, narrowing)
        self._indexes.update()
        return removed

    def prune(self) -> int:
        """Forget the photos that `add` found missing or hidden, but not offline ones.

        >>> forgotten = photos.prune()
        """
        with self._editing():
            return editing.prune(self._catalog)

    def search(
        self,
        query: str | None = None,
        *,
        k: int | None = 10,
        offset: int = 0,
        image: "ImageSource | None" = None,
        like: Ids | None = None,
        unlike: Ids | None = None,
        vector: Any = None,
        without: Texts | None = None,
        effort: Effort = "standard",
        rerank: Depth = None,
        text_weight: float | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
        group_by: str | None = None,
        min_confidence: float | None = None,
        sort: str | None = None,
        pixels_only: bool = False,
    ) -> Hits[Hit]:
        """The best `k` photos for a sentence, for an example, or for both.

        An example is an `image`, hits to be `like`, or a `vector` of the model's encoder.
        The sentence may also name a file, a person, a place or a date, unless `pixels_only`.
        `folder`, `taken`, `where` and `ids` narrow the search before anything is ranked.

        >>> photos.search("a dog in a lake", taken=("2024-06", "2024-08"), without="people")
        >>> photos.search("dogs", k=None, min_confidence=0.5, sort="-taken")
        >>> photos.search(image="query.jpg", where={"rating": {">=": 4}}, group_by="album")
        """
        options = Options(
            k,
            offset,
            effort,
            rerank,
            filter=parse_filter(folder, taken, where, ids),
            without=without,
            group_by=group_by,
            min_confidence=min_confidence,
            sort=sort,
            pixels_only=pixels_only,
            text_weight=text_weight,
        )
        like, unlike = check_examples(like), check_examples(unlike)
        sentences = check_query(query, image, like, vector, min_confidence)
        view, scorer = self._catalog.view(), self._model.scorer()
        examples = examples_of(view, scorer, image, like, unlike, vector)
        search = self._search(options)
        if not sentences:
            return search.by_examples(examples)
        return search.by_sentences(sentences, examples)[0]

    def search_many(
        self,
        queries: Texts,
        *,
        k: int | None = 10,
        offset: int = 0,
        without: Texts | None = None,
        effort: Effort = "standard",
        rerank: Depth = None,
        text_weight: float | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
        group_by: str | None = None,
        min_confidence: float | None = None,
        sort: str | None = None,
        pixels_only: bool = False,
    ) -> list[Hits[Hit]]:
        """`search` for each sentence, in batches, which is much faster than one by one.

        >>> dogs, cats = photos.search_many(["a dog", "a cat"], k=5)
        """
        options = Options(
            k,
            offset,
            effort,
            rerank,
            filter=parse_filter(folder, taken, where, ids),
            without=without,
            group_by=group_by,
            min_confidence=min_confidence,
            sort=sort,
            pixels_only=pixels_only,
            text_weight=text_weight,
        )
        sentences = check_sentences(queries)
        examples = examples_of(self._catalog.view(), self._model.scorer())
        return self._search(options).by_sentences(sentences, examples)

    def tags(
        self,
        words: Texts | None = None,
        *,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
        min_confidence: float = 0.5,
    ) -> "pd.DataFrame":
        """What each photo shows, of a few hundred common things or of your own `words`.

        A row has an `id`, a `tag`, and the `confidence` that a search for it gives the pixels.

        >>> photos.tags().tag.value_counts()
        >>> photos.tags(["cat", "my bicycle"], folder="2024", min_confidence=0.8)
        """
        narrowing, least = (
            parse_filter(folder, taken, where, ids),
            check_confidence(min_confidence) or 0,
        )
        asked, view = None if words is None else check_sentences(words), self._catalog.view()
        from mmsearch.collection.tagging import tag_photos

        def search(text: str) -> Hits[Hit]:
            options = Options(None, 0, "fast", None, filter=narrowing, min_confidence=least)
            return self._search(options).by_sentences([text], examples_of(view, scorer))[0]

        scorer, searcher = self._model.scorer(), self._indexes.searcher()
        return tag_photos(view, scorer, searcher, asked, narrowing.allowed(view), least, search)

    def add_sentences(self, sentences: Texts) -> int:
        """Keep sentences for `search_sentences`. Returns how many were new.

        >>> photos.add_sentences(["A dog swims.", "A cat sleeps."])
        """
        texts = check_sentences(sentences)
        from mmsearch.ingest.uploads import add_sentences

        with erasing.finishing(self._catalog):
            added = add_sentences(self._destination(), self._model.scorer(), texts)
        if added:
            self._indexes.update("sentences")
        return added

    def remove_sentences(self, sentences: Texts) -> int:
        """Forget sentences. Returns how many there were.

        >>> photos.remove_sentences("A cat sleeps.")
        """
        with self._editing():
            return editing.remove_sentences(self._catalog, check_sentences(sentences))

    def search_sentences(
        self,
        image: "ImageSource | Hit",
        *,
        k: int | None = 10,
        offset: int = 0,
        effort: Effort = "standard",
        rerank: Depth = None,
    ) -> Hits[SentenceHit]:
        """The best `k` of the collection's sentences for an image, or for a hit.

        >>> photos.search_sentences("dog.jpg", k=5)[0].text
        """
        options, view = Options(k, offset, effort, rerank), self._catalog.view()
        from mmsearch.search.sentences import search_sentences

        searcher = self._indexes.searcher("sentences")
        return search_sentences(view, self._model.scorer(), searcher, image, options, self._looks)

    def duplicates(
        self,
        *,
        similarity: float = DUPLICATE_SIMILARITY,
        bursts: bool | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
    ) -> "list[Duplicates]":
        """Groups of copies, found by a cosine of `similarity` and confirmed by their pixels.

        `bursts` also groups other shots that are as similar. It is on if `similarity` is lowered.

        >>> [(group.kind, [hit.path for hit in group]) for group in photos.duplicates()]
        """
        from mmsearch.collection.duplicates import find_duplicates

        narrowing, view = parse_filter(folder, taken, where, ids), self._catalog.view()
        return find_duplicates(view, narrowing.allowed(view), similarity, bursts)

    def to_pandas(self) -> "pd.DataFrame":
        """The catalogue: each photo's id, path, state and metadata, missing photos included.

        >>> photos.to_pandas().query("state == 'missing'")
        """
        return inventory.export(self._catalog.view())

    def info(self) -> Summary:
        """Counts, and the folders that were added. The model is not loaded.

        >>> photos.info().folders
        """
        return inventory.summarise(self._catalog.view(), self._catalog.folder)

    def explain(
        self,
        query: str,
        hit: Id,
        *,
        like: Ids | None = None,
        unlike: Ids | None = None,
        without: Texts | None = None,
        effort: Effort = "standard",
        text_weight: float | None = None,
        folder: Paths | None = None,
        taken: Any = None,
        where: Where | None = None,
        ids: Ids | None = None,
        pixels_only: bool = False,
    ) -> "Explanation":
        """Why a photo scores as it does in the `search` with these options.

        >>> photos.explain("a dog in a lake", photos.search("a dog in a lake")[0])
        """
        [sentence], narrowing = check_sentences([query]), parse_filter(folder, taken, where, ids)
        options = Options(
            1, 0, effort, None, narrowing, without, pixels_only=pixels_only, text_weight=text_weight
        )
        like, unlike = check_examples(like), check_examples(unlike)
        examples = examples_of(self._catalog.view(), self._model.scorer(), None, like, unlike)
        return self._search(options).explain(sentence, hit, examples)

    def browse(self, query: str = "", *, k: int = 24) -> Any:
        """A live search box for a notebook. Needs the `notebook` extra.

        >>> browser = photos.browse("a dog")
        >>> browser.selected.copy_to("album")
        """
        from mmsearch.display.browse import Browser
        from mmsearch.models.model import Model

        def caption(hit: Hit) -> list[str]:
            return Model(self._model.scorer()).caption(hit)

        self._catalog.require()
        return Browser(self, caption, lambda n: listing.sample(self._catalog.view(), n), query, k)

    def warm_up(self) -> None:
        """Load the model and the index now, so that the first search is as fast as the rest.

        >>> photos.warm_up()
        """
        self._model.scorer().warm_up()
        if self._catalog.exists():
            self.search("a photo of a dog")

    def clone(
        self,
        path: PathName,
        *,
        model: "Model | PathName | None" = None,
        database: str | None = None,
    ) -> "Collection":
        """A whole copy in the new folder `path`, which is safe to make while others write.

        With a `model` of another encoder, the photos are encoded again and keep their ids and
        fields. `database` is the PostgreSQL address of the copy, which is otherwise in SQLite.

        >>> backup = photos.clone("indexes/backup")
        """
        from mmsearch.collection.cloning import clone

        with closing(Catalog(_as_folder(path), database)) as target:
            clone(self._catalog, target, model, self._model.device)
        model = self._model.wanted if model is None else model
        return Collection(path, model=model, device=self._model.device, database=database)

    def remember_model(self) -> None:
        """Make the `model=` that it was opened with the model of all who open it without one.

        >>> mmsearch.Collection("indexes/holiday", model=model).remember_model()
        """
        with erasing.finishing(self._catalog):
            self._model.remember()

    def close(self) -> None:
        """Let go of files, connections and the model. Using the collection opens them again.

        >>> photos.close()
        """
        self._indexes.close()
        self._model.close()
        self._catalog.close()

    def _search(self, options: Options) -> "Search":
        from mmsearch.search.photos import Search

        return Search(
            self._catalog, self._model.scorer(), self._indexes.searcher(), options, self._looks
        )

    def _destination(self) -> Destination:
        return writing.destination(self._catalog, self._model, self._indexes)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._catalog.require()
        self._destination().open()
        with erasing.finishing(self._catalog):
            yield

    @contextmanager
    def _adding(self) -> Iterator[Tally]:
        with tallying() as tally:
            with erasing.finishing(self._catalog):
                yield tally
            self._indexes.update()


def _as_folder(path: Any) -> Path:
    folder = Path(os.path.abspath(as_user_path(path, "A collection")))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise CollectionError(f"{folder} is a file, and a collection is a folder. Name a folder.")
    return folder
