"""Commit what a refresh has learnt about files."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.catalog.records import Photo, Skip, State, StoredFile
from mmsearch.catalog.roots import Roots, as_path
from mmsearch.catalog.writer import Writer
from mmsearch.ingest.report import Outcome, Tally
from mmsearch.ingest.survey import File, decoders
from mmsearch.photos.metadata import read_metadata


class Sighting(NamedTuple):
    """A file and its content. `file.photo` is the photo that it is, or None for a new one."""

    file: File
    content: int | Fingerprint | None  # None: the photo's own, as before
    vector: np.ndarray | None = None  # for a fingerprint that the catalogue may lack
    metadata: dict[str, Any] | None = None  # None: read it only if it can have changed


class Failure(NamedTuple):
    file: File
    reason: str
    lasting: bool  # it would fail again until the file changes


class Recorder:
    """The caller holds the writer's lock, so what is read before a transaction is still true."""

    def __init__(
        self, catalog: Catalog, roots: Roots, tally: Tally, relocated: Collection[int]
    ) -> None:
        self._catalog, self._roots, self._tally, self._relocated = catalog, roots, tally, relocated
        self._own_roots = roots.here()

    def commit(
        self,
        results: Sequence[Sighting | Failure],
        *,
        missing: Collection[int] = (),
        aside: Collection[int] = (),
        forget_skips: Collection[bytes] = (),
    ) -> None:
        """All in one transaction."""
        sightings = [each for each in results if isinstance(each, Sighting)]
        failures = [each for each in results if isinstance(each, Failure)]
        lasting = [each for each in failures if each.lasting]
        states = dict.fromkeys(missing, State.MISSING) | dict.fromkeys(aside, State.ASIDE)
        if sightings or lasting or states or forget_skips:
            numbers = [*states, *(each.file.photo for each in results if each.file.photo)]
            held = photos.by_number(self._catalog.database, numbers)
            for file, _, _ in lasting:  # a RAW file stays a photo if its new JPEG is broken
                if file.photo and self._roots.path_of(held[file.photo]) == as_path(file.key):
                    states[file.photo] = State.ASIDE
            with self._catalog.write() as writer:
                pairs = zip(sightings, self._contents(writer, sightings, held), strict=True)
                made = [self._photo(writer, *pair, held) for pair in pairs]
                restated = [held[number]._replace(state=state) for number, state in states.items()]
                writer.save_photos([photo for photo, _ in made] + restated, self._roots)
                writer.save_skips(list(_skips(lasting)), forget=forget_skips)
            self._tally.counts.update(outcome for _, outcome in made)
        self._tally.skipped += [(as_path(each.file.key), each.reason) for each in failures]

    def _contents(
        self, writer: Writer, sightings: list[Sighting], held: dict[int, Photo]
    ) -> list[int]:
        prints = [each.content for each in sightings if isinstance(each.content, Fingerprint)]
        numbers = photos.contents_like(self._catalog.database, {each.probe for each in prints})
        new = {
            content: vector
            for _, content, vector, _ in sightings
            if vector is not None and isinstance(content, Fingerprint) and content not in numbers
        }
        numbers.update(zip(new, writer.add_contents(new.values(), new), strict=True))
        return [
            numbers[content]
            if isinstance(content, Fingerprint)
            else content or held[file.photo or 0].content
            for file, content, _, _ in sightings
        ]

    def _photo(
        self, writer: Writer, sighting: Sighting, content: int, held: dict[int, Photo]
    ) -> tuple[Photo, Outcome]:
        file, metadata = sighting.file, sighting.metadata
        root = self._own_roots.owner(file.key)
        path = file.key[len(root.path) :]
        place = StoredFile(
            root.number, path, file.size, file.mtime_ns, file.sidecar_stamp, file.raw_twin
        )
        if file.photo is None:
            number, metadata = writer.new_number(), describe(file) if metadata is None else metadata
            photo = Photo(
                number, writer.generated_id(number), content, State.PRESENT, place, metadata, {}
            )
            return photo, "added"
        old = held[file.photo]
        assert old.file is not None
        if metadata is None:
            same = (old.content, old.file.sidecar) == (content, place.sidecar)
            metadata = old.file_metadata if same else describe(file)
        photo = old._replace(
            content=content, state=State.PRESENT, file=place, file_metadata=metadata
        )
        if old.content != content:
            return photo, "updated"
        if self._roots.key_of(old.file) != file.key or old.number in self._relocated:
            return photo, "moved"
        return photo, "unchanged" if metadata == old.file_metadata else "updated"


def describe(file: File) -> dict[str, Any]:
    return read_metadata(as_path(file.key), *map(as_path, file.sidecars))


def _skips(failures: list[Failure]) -> Iterable[Skip]:
    stamp = decoders() if failures else ""
    return (Skip(file.key, file.size, file.mtime_ns, stamp, reason) for file, reason, _ in failures)
