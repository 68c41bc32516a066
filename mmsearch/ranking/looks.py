"""A look is what one of the models of effort="deep" works out from a photo's pixels."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mmsearch.errors import CollectionError, PhotoError
from mmsearch.photos.source import ImageSource
from mmsearch.ranking.look_store import DIGEST_BYTES, OWNER_BYTES, LookStore
from mmsearch.runtime.iteration import chunks, read_ahead
from mmsearch.runtime.progress import progress_bar

logger = logging.getLogger(__name__)


class Looker(Protocol):
    identity: str  # weights and preprocessing, never precision
    batch_size: int

    def prepare(self, source: ImageSource) -> np.ndarray: ...
    def look(self, pixels: np.ndarray) -> list[bytes]: ...


class Subject(NamedTuple):
    """A photo to look at."""

    source: ImageSource | None  # None if its pixels cannot be had now
    content: bytes | None = None  # tells it from every other picture; without it, nothing is kept
    owner: int = 0  # the number of its content, in a collection

    def key(self, looker: Looker) -> bytes | None:
        return self.key_for(looker.identity) if self.content else None

    def key_for(self, identity: str) -> bytes:
        digest = hashlib.sha256(identity.encode() + (self.content or b"")).digest()
        return self.owner.to_bytes(OWNER_BYTES) + digest[:DIGEST_BYTES]


def looks_at(
    looker: Looker,
    subjects: Sequence[Subject],
    store: LookStore | None,
    doing: str = "Looking closely",
) -> list[bytes | None]:
    """From the store, or else made now and kept there. None for a photo that cannot be read."""
    keys = [subject.key(looker) for subject in subjects]
    stored = store.read(filter(None, keys)) if store else {}
    looks = [stored.get(key or b"") for key in keys]
    absent = [place for place, look in enumerate(looks) if look is None]
    with progress_bar(doing, total=len(absent), unit="photo") as bar:
        for made in new_looks(looker, {place: subjects[place].source for place in absent}):
            for place, look in made.items():
                looks[place] = look
            try:
                if store:
                    store.write({key: look for n, look in made.items() if (key := keys[n])})
            except CollectionError as error:
                logger.info("The next deep search will look at these photos again. %s", error)
            bar.update(len(made))
    return looks


def new_looks(looker: Looker, sources: dict[int, ImageSource | None]) -> Iterator[dict[int, bytes]]:
    """In batches, by the numbers that `sources` has. Photos that cannot be read are left out."""

    def prepare(number: int) -> tuple[int, np.ndarray | None]:
        try:
            source = sources[number]
            return number, None if source is None else looker.prepare(source)
        except PhotoError as error:
            logger.info("A photo keeps its standard score: %s", error)
            return number, None

    prepared = read_ahead(prepare, sources, ahead=2 * looker.batch_size)
    readable = ((number, pixels) for number, pixels in prepared if pixels is not None)
    for batch in map(dict, chunks(readable, looker.batch_size)):
        yield dict(zip(batch, looker.look(np.stack(list(batch.values()))), strict=True))
