"""Match: recognise moves and copies by their content, and decide which photo each file is.

A photo follows its content when that leaves one path for another. Otherwise it stays with its path.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import SIZE_MODULUS, Fingerprint, fingerprint, quick_hash
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import Root, as_path, gone_test, name_of
from mmsearch.errors import PhotoError
from mmsearch.ingest import links
from mmsearch.ingest.changes import Batch, Change, Departures
from mmsearch.ingest.diff import Differences
from mmsearch.ingest.report import Tally
from mmsearch.ingest.scan import Scan
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

Result = TypeVar("Result")
FILES_A_LOOKUP, READERS = 64, 4


def match(database: Database, found: Scan, differences: Differences) -> Iterator[Batch]:
    """Each change, with its photo and, if the catalogue has its content, its fingerprint."""
    yield [differences.tally]
    matcher = _Matcher(database, found, differences)
    candidates = matcher.of_known_size(differences.unknown)
    total = len(differences.intact) + len(candidates)
    with (
        progress_bar("Recognising", total=total, unit="file") as bar,
        ThreadPoolExecutor(READERS, "mmsearch-hash") as pool,
    ):
        for changes in chunks(differences.intact, 4 * FILES_A_LOOKUP):
            yield matcher.intact(changes)
            bar.update(len(changes))
        for changes in chunks(candidates, FILES_A_LOOKUP):
            yield matcher.settled(changes, pool)
            bar.update(len(changes))
    # One batch, or a kill in the middle of a swap would leave two photos on one path.
    yield matcher.moves()


class _Matcher:
    """It reads the catalogue while earlier batches are committed, and does not depend on when."""

    def __init__(self, database: Database, found: Scan, differences: Differences) -> None:
        self._database, self._found, self._differences = database, found, differences
        self._own_roots = found.roots.here()
        self._is_gone, self._real_key = gone_test(), links.resolver()
        self._may_lose_photos = cache(self._root_may_lose_photos)
        changes = differences.intact + differences.unknown
        self._staying = {change.photo for change in differences.intact}
        self._staying.update(number for change in changes for number in change.merged)
        # Photos whose path now has something else, for all that is known so far.
        self._replaced = {change.photo for change in differences.unknown if change.photo}
        self._looked_up: set[int] = set()  # contents
        self._displaced: dict[Fingerprint | None, list[Photo]] = defaultdict(list)
        self._times: set[tuple[Fingerprint, int]] = set()  # of those, with their files' times
        self._elsewhere: dict[bytes, list[Photo]] = defaultdict(list)  # not scanned; by real path
        self._undecided: list[Change] = []
        self._strangers: list[Change] = []

    def of_known_size(self, changes: list[Change]) -> list[Change]:
        """The rest are strangers, and need not be read twice."""
        if len(changes) <= FILES_A_LOOKUP:
            return changes
        sizes = [each.file.size % SIZE_MODULUS for each in changes]
        known = np.isin(sizes, photos.content_sizes(self._database))
        pairs = list(zip(changes, known.tolist(), strict=True))
        self._strangers += [change for change, is_known in pairs if not is_known]
        return [change for change, is_known in pairs if is_known]

    def intact(self, changes: list[Change]) -> Batch:
        own = self._own_fingerprints(changes)
        self._look_up(photos.contents_like(self._database, {f.quick_hash for f in own.values()}))
        return [
            self._with_other_names(change._replace(fingerprint=own.get(change.photo)))
            for change in changes
        ]

    def settled(self, changes: list[Change], pool: ThreadPoolExecutor) -> Batch:
        """Those whose fate depends on no other file's. The rest are kept for `moves`."""
        own, batch = self._own_fingerprints(changes), Batch()
        for change, content in zip(changes, self._contents(changes, own, pool), strict=True):
            change = change._replace(fingerprint=content)
            if content is None:
                self._strangers.append(change)
            elif content == own.get(change.photo):
                self._replaced.discard(change.photo)
                self._staying.add(change.photo)
                batch.append(self._with_other_names(change))
            elif change.photo is None and self._other_names(change):
                batch.append(self._with_other_names(change))
            elif change.photo or content in self._displaced:
                self._undecided.append(change)
            else:  # a copy
                batch.append(change)
        return batch

    def moves(self) -> Batch:
        """The files that remain, each with the photo that moved there, and the photos left over."""
        differences, claims = self._differences, self._claims()
        claimed = set(claims.values())
        changes = [
            each._replace(
                photo=claims.get(each.file.path) or (None if each.photo in claimed else each.photo)
            )
            for each in self._undecided + sorted(self._strangers)
        ]
        kept = {change.photo for change in changes} | self._staying
        ousted = {change.photo for change in self._undecided if change.photo}
        departures = Departures(
            missing=(differences.newly_gone | ousted) - kept,
            twinned=differences.twinned - kept,
            not_photos=differences.not_photos,
            stale_skips=differences.stale_skips,
        )
        missing = Tally(Counter({"missing": len((differences.gone | ousted) - kept)}))
        return [*changes, departures, missing]

    def _own_fingerprints(self, changes: list[Change]) -> dict[int | None, Fingerprint]:
        held = photos.by_number(self._database, [each.photo for each in changes if each.photo])
        known = photos.fingerprints(self._database, {photo.content for photo in held.values()})
        return {n: known[p.content].turned(None) for n, p in held.items() if p.content in known}

    def _contents(
        self, changes: list[Change], own: dict[int | None, Fingerprint], pool: ThreadPoolExecutor
    ) -> list[Fingerprint | None]:
        """Each file's fingerprint, if the catalogue has it."""
        hashes = list(pool.map(_or_none(quick_hash), changes))
        known = photos.contents_like(self._database, filter(None, hashes))
        self._look_up(known)
        by_hash: dict[int | None, set[Fingerprint]] = defaultdict(set)
        for each in known.values():
            by_hash[each.quick_hash].add(each.turned(None))
        alike = [by_hash[each] for each in hashes]
        contents = [self._trusted(*pair, own) for pair in zip(changes, alike, strict=True)]
        doubtful = [place for place, each in enumerate(contents) if alike[place] and not each]
        read = pool.map(_or_none(fingerprint), [changes[place] for place in doubtful])
        for place, content in zip(doubtful, read, strict=True):
            contents[place] = content if content in alike[place] else None
        return contents

    def _trusted(
        self, change: Change, alike: set[Fingerprint], own: dict[int | None, Fingerprint]
    ) -> Fingerprint | None:
        """The content of a file that has only moved, told by its quick hash alone."""
        if change.photo:
            is_retimed = change.photo in self._found.retimed
            return own[change.photo] if is_retimed and own.get(change.photo) in alike else None
        if len(alike) != 1:
            return None
        [only], mtime_ns = alike, change.file.mtime_ns
        is_held = any(p.file and p.file.mtime_ns == mtime_ns for p in self._other_names(change))
        return only if is_held or (only, mtime_ns) in self._times else None

    def _look_up(self, contents: dict[int, Fingerprint]) -> None:
        """Note which photos of these contents have left, and which were not scanned."""
        new = contents.keys() - self._looked_up
        self._looked_up |= new
        for photo in photos.by_content(self._database, new):
            if photo.file is None or photo.number in self._staying:
                continue
            key, content = (
                self._found.roots.key_of(photo.file),
                contents[photo.content].turned(None),
            )
            if self._is_leaving(photo, key):
                self._displaced[content].append(photo)
                self._times.add((content, photo.file.mtime_ns))
            elif key not in self._found.rows.at and self._found.roots[photo.file.root].here:
                self._elsewhere[self._real_key(key)].append(photo)

    def _other_names(self, change: Change) -> list[Photo]:
        """The photos that have this very file, through a link in a place that was not scanned."""
        return self._elsewhere.get(self._real_key(change.file.path), []) if self._elsewhere else []

    def _with_other_names(self, change: Change) -> Change | Tally:
        others = [photo.number for photo in self._other_names(change) if not photo.state]
        if not others:
            return change
        if change.photo is None and links.is_linked(change.file.path):
            return Tally(Counter({"unchanged": 1}))  # it stays under the other link
        photo, *merged = [change.photo, *others] if change.photo else others
        return change._replace(photo=photo, merged=(*change.merged, *merged))

    def _is_leaving(self, photo: Photo, key: bytes) -> bool:
        if photo.file is None or photo.number in self._staying:
            return False
        if photo.state == State.MISSING or photo.number in self._replaced:
            return True
        if photo.number in self._differences.gone:
            return True
        is_here = self._found.roots[photo.file.root].here
        return is_here and self._is_gone(key) and self._may_lose_photos(self._own_roots.owner(key))

    def _root_may_lose_photos(self, root: Root) -> bool:
        """A few photos of an offline root are copies from a drive. Most of them are a move."""
        if not self._found.is_offline(root):
            return True
        sizes = photos.sizes_in(self._database, root)
        new = [change.file.size for change in self._differences.unknown]
        return 2 * min(len(new), int(np.isin(sizes, new).sum())) > len(sizes)

    def _claims(self) -> dict[bytes, int]:
        """The photo that has moved to each path, on the best evidence first."""
        leaving = {
            photo.number: (content, key, photo.file.mtime_ns)
            for content in {change.fingerprint for change in self._undecided}
            for photo in self._displaced.get(content, ())
            if photo.file and self._is_leaving(photo, key := self._found.roots.key_of(photo.file))
        }
        # An edit beside a fresh backup is no move: there, the old path has a stranger.
        overwritten = self._replaced - {change.photo for change in self._undecided}
        claims: dict[bytes, int] = {}
        for clue in (_name_and_time, _time, _path, _nothing):
            claimed, waiting = set(claims.values()), defaultdict(list)
            for number, (content, key, mtime_ns) in sorted(leaving.items(), reverse=True):
                if number not in claimed and not (clue is _nothing and number in overwritten):
                    waiting[content, clue(key, mtime_ns)].append(number)
            for change in self._undecided:
                file = change.file
                vacant = clue is not _nothing or change.photo is None or change.photo in leaving
                numbers = waiting[change.fingerprint, clue(file.path, file.mtime_ns)]
                if numbers and vacant and file.path not in claims:
                    claims[file.path] = numbers.pop()
        return claims


# What a file and a photo may have in common beside their content.
def _name_and_time(key: bytes, mtime_ns: int) -> Hashable:
    return name_of(key), mtime_ns


def _time(key: bytes, mtime_ns: int) -> Hashable:
    return mtime_ns


def _path(key: bytes, mtime_ns: int) -> Hashable:
    return key


def _nothing(key: bytes, mtime_ns: int) -> Hashable:
    return None


def _or_none(read: Callable[..., Result]) -> Callable[[Change], Result | None]:
    """A file that cannot be read is left to the encoding step, which says why."""

    def attempt(change: Change) -> Result | None:
        try:
            return read(as_path(change.file.path))
        except PhotoError:
            return None

    return attempt
