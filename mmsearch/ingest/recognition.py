"""Which of the new and changed files the catalogue already has, and which photo each one is.

A photo follows its content when that leaves one path for another. Otherwise it stays with its path.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import fingerprint, probe
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Roots, as_path, is_online
from mmsearch.errors import PhotoError
from mmsearch.ingest.batches import commit_batches
from mmsearch.ingest.recording import Failure, Recorder, Sighting, describe
from mmsearch.ingest.survey import File, Survey, gone_test
from mmsearch.iteration import chunks
from mmsearch.progress import progress_bar

Result = TypeVar("Result")
FILES_A_LOOKUP, READERS = 64, 4


class Recognition:
    def __init__(self, database: Database, roots: Roots, survey: Survey, retimed: set[int]) -> None:
        self._database, self._roots, self._survey, self._retimed = database, roots, survey, retimed
        self._is_gone = gone_test()
        self._may_have_left = cache(self._root_may_lose_photos)
        # Photos whose path now has something else, for all that is known so far.
        self._replaced = {file.photo for file in survey.unknown if file.photo}
        self._displaced: dict[int, list[Photo]] = {}  # by content
        self._times: set[tuple[int, int]] = set()  # their contents and modification times
        self._undecided: list[tuple[File, int]] = []
        self._strangers: list[File] = []

    def run(self, recorder: Recorder) -> tuple[list[File], int]:
        """Commit moves and copies. Returns the files to encode, and how many are missing."""
        survey = self._survey
        files = self._of_known_size(survey.unknown)
        with progress_bar("Recognising", total=len(files), unit="file") as bar:
            for batch in commit_batches(self._settled(files, bar.update)):
                recorder.commit(batch)
        claims = self._claims()
        claimed = set(claims.values())

        def heir(file: File) -> File:
            photo = claims.get(file.key) or (None if file.photo in claimed else file.photo)
            return file._replace(photo=photo)

        sightings = [Sighting(heir(file), content) for file, content in self._undecided]
        strangers = sorted(map(heir, self._strangers))
        found = {file.photo for file in [*(each.file for each in sightings), *strangers]}
        ousted = {file.photo for file, _ in self._undecided if file.photo}
        # One transaction, or a kill in the middle of a swap would leave two photos on one path.
        recorder.commit(
            sightings,
            missing=(survey.newly_gone | ousted) - found,
            aside=survey.twinned - found,
            forget_skips=survey.stale_skips,
        )
        return strangers, len((survey.gone | ousted) - found)

    def _of_known_size(self, files: list[File]) -> list[File]:
        """The rest are strangers, and need not be read twice."""
        if len(files) <= FILES_A_LOOKUP:
            return files
        known = np.isin([file.size for file in files], photos.content_sizes(self._database))
        self._strangers += [file for file, each in zip(files, known, strict=True) if not each]
        return [file for file, each in zip(files, known, strict=True) if each]

    def _settled(
        self, files: list[File], advance: Callable[[int], object]
    ) -> Iterator[list[Sighting | Failure]]:
        """Yield the files whose fate depends on no other file's, and set the rest aside."""
        with ThreadPoolExecutor(READERS, "mmsearch-hash") as pool:
            for batch in chunks(files, FILES_A_LOOKUP):
                held = photos.by_number(
                    self._database, [file.photo for file in batch if file.photo]
                )
                settled: list[Sighting | Failure] = []
                for file, content in zip(batch, self._contents(pool, batch, held), strict=True):
                    if content is None:
                        self._strangers.append(file)
                    elif file.photo and held[file.photo].content == content:
                        self._replaced.discard(file.photo)
                        settled.append(Sighting(file, content))
                    elif file.photo or self._displaced[content]:
                        self._undecided.append((file, content))
                    else:  # a copy
                        settled.append(Sighting(file, content, metadata=describe(file)))
                advance(len(batch))
                yield settled

    def _contents(
        self, pool: ThreadPoolExecutor, files: list[File], held: dict[int, Photo]
    ) -> list[int | None]:
        probes = list(pool.map(_or_none(probe), files))
        known = photos.contents_like(self._database, filter(None, probes))
        alike: dict[int | None, list[int]] = defaultdict(list)
        for (its_probe, _), content in known.items():
            alike[its_probe].append(content)
        self._find_displaced(known.values())
        pairs = [(file, alike.get(each)) for file, each in zip(files, probes, strict=True)]
        contents = {file: self._trusted(file, like, held) for file, like in pairs if like}
        doubtful = [file for file, content in contents.items() if content is None]
        for file, each in zip(doubtful, pool.map(_or_none(fingerprint), doubtful), strict=True):
            contents[file] = known.get(each) if each else None
        return [contents.get(file) for file in files]

    def _trusted(self, file: File, alike: list[int], held: dict[int, Photo]) -> int | None:
        """The content of a file that has only moved, told by its probe so as not to read it all."""
        if file.photo:
            old = held[file.photo]
            retimed = old.file and old.file.root in self._retimed
            return old.content if retimed and old.content in alike else None
        return alike[0] if len(alike) == 1 and (alike[0], file.mtime_ns) in self._times else None

    def _find_displaced(self, contents: Iterable[int]) -> None:
        new = [content for content in contents if content not in self._displaced]
        self._displaced.update({content: [] for content in new})
        for photo in photos.by_content(self._database, new):
            if photo.file and (photo.number in self._replaced or self._has_left(photo)):
                self._displaced[photo.content].append(photo)
                self._times.add((photo.content, photo.file.mtime_ns))

    def _has_left(self, photo: Photo) -> bool:
        if photo.file is None:
            return False
        if photo.state == State.MISSING or photo.number in self._survey.gone:
            return True
        key = self._roots.key_of(photo.file)
        return self._may_have_left(photo.file.root) and self._is_gone(key)

    def _root_may_lose_photos(self, number: int) -> bool:
        """A few photos of an offline root are copies from a drive. Most of them are a move."""
        root = self._roots[number]
        if not root.here or (root not in self._survey.offline and is_online(root.path)):
            return root.here
        sizes = photos.sizes_in(self._database, root)
        new = [file.size for file in self._survey.unknown]
        return 2 * min(len(new), int(np.isin(sizes, new).sum())) > len(sizes)

    def _claims(self) -> dict[bytes, int]:
        """The photo that has moved to each path, on the best evidence first."""
        arrived = {content for _, content in self._undecided}
        leaving = {
            photo.number: (content, self._roots.key_of(photo.file), photo.file.mtime_ns)
            for content in arrived
            for photo in self._displaced[content]
            if photo.file and (photo.number in self._replaced or self._has_left(photo))
        }
        # An edit beside a fresh backup is no move: there, the old path has a stranger.
        overwritten = self._replaced - {file.photo for file, _ in self._undecided}
        claims: dict[bytes, int] = {}
        for clue in (_name_and_time, _time, _path, _nothing):
            claimed, waiting = set(claims.values()), defaultdict(list)
            for number, (content, key, mtime_ns) in sorted(leaving.items(), reverse=True):
                if number not in claimed and not (clue is _nothing and number in overwritten):
                    waiting[content, clue(key, mtime_ns)].append(number)
            for file, content in self._undecided:
                vacant = clue is not _nothing or file.photo is None or file.photo in leaving
                numbers = waiting[content, clue(file.key, file.mtime_ns)]
                if numbers and vacant and file.key not in claims:
                    claims[file.key] = numbers.pop()
        return claims


# What a file and a photo may have in common beside their content.
def _name_and_time(key: bytes, mtime_ns: int) -> Hashable:
    return key.rpartition(b"/")[2], mtime_ns


def _time(key: bytes, mtime_ns: int) -> Hashable:
    return mtime_ns


def _path(key: bytes, mtime_ns: int) -> Hashable:
    return key


def _nothing(key: bytes, mtime_ns: int) -> Hashable:
    return None


def _or_none(read: Callable[..., Result]) -> Callable[[File], Result | None]:
    """A file that cannot be read is left to the encoding stage, which says why."""

    def attempt(file: File) -> Result | None:
        try:
            return read(as_path(file.key))
        except PhotoError:
            return None

    return attempt
