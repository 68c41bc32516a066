"""What adding needs of a collection, and when its work is committed."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Kind, Roots
from mmsearch.catalog.writer import Writer
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

COMMIT_SECONDS = 1.0  # a kill costs at most twice this, beside the encoder's batch in hand
COMMIT_PHOTOS = 8192

RootChange = tuple[int | None, Kind, bytes]  # a root or None for a new one, its kind, and its path


@dataclass(frozen=True)
class Destination:
    catalog: Catalog
    load_encoder: Callable[[], "ImageEncoder"]  # imports torch, so call it only to encode
    open: Callable[[], None]  # before writing: creates the catalogue, and checks the model


class _Growing(Protocol):
    def __len__(self) -> int: ...

    def extend(self, more: Any, /) -> None: ...


Results = TypeVar("Results", bound=_Growing)
Work = Callable[["ImageEncoder", list[Any]], Generator[Results, None, None]]


def commit_batches(results: Iterable[Results]) -> Iterator[Results]:
    """Gather results into batches. What was done before an error or Ctrl-C is still given."""
    batch, started = None, time.monotonic()
    try:
        for result in results:
            if batch is None:
                batch = result
            else:
                batch.extend(result)
            if len(batch) >= COMMIT_PHOTOS or time.monotonic() - started >= COMMIT_SECONDS:
                full, batch = batch, None
                yield full
                started = time.monotonic()
    except (Exception, KeyboardInterrupt):
        if batch is not None:
            yield batch
        raise
    if batch is not None:
        yield batch


def worked_on(
    destination: Destination, work: Work[Results], items: list[Any], cluster: str | None, label: str
) -> Generator[Results, None, None]:
    """The results of `work`, done here or on the cluster, in batches to commit."""
    if not items:
        return
    encoder = destination.load_encoder()
    if cluster is None:
        results = work(encoder, items)
    else:
        from mmsearch.ingest.cluster import map_on_cluster

        results = map_on_cluster(work, items, encoder, cluster)
    with progress_bar(label, total=len(items), unit="photo") as bar, closing(results):
        for batch in commit_batches(results):
            yield batch
            bar.update(len(batch))


def save_behind(batches: Generator[Results, None, None], save: Callable[[Results], None]) -> None:
    """Save each batch on a thread while the next is made, so that a GPU waits for no commit."""
    with closing(batches), ThreadPoolExecutor(1, "mmsearch-save") as pool:
        saving: Future[Any] = pool.submit(int)
        for batch in batches:
            saving.result()
            saving = pool.submit(save, batch)
        saving.result()


def save_roots(catalog: Catalog, changes: list[RootChange]) -> None:
    if changes:
        with catalog.write() as writer:
            for change in changes:
                writer.save_root(*change)


def retire(writer: Writer, roots: Roots, retired: Iterable[tuple[Photo, dict[str, Any]]]) -> None:
    """Each photo comes with the fields that live on. One that has others is set aside with them."""
    aside, removed = [], []
    for photo, kept in retired:
        if photo.user_metadata.items() <= kept.items():
            removed.append(photo.number)
        else:
            aside.append(photo._replace(state=State.ASIDE))
    writer.save_photos(aside, roots)
    writer.remove_photos(removed)
