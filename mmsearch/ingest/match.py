"""Match: recognise moves and copies by their content, and decide which photo each file is.

A photo follows its content when that leaves one path for another. Otherwise it stays with its path.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import SIZE_MODULUS, Fingerprint, fingerprint, or_none, quick_hash
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import gone_test, real_key, resolver
from mmsearch.ingest import moves
from mmsearch.ingest.diff import Change, Differences
from mmsearch.ingest.report import Outcome
from mmsearch.ingest.scan import Scan
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

FILES_A_LOOKUP, READERS = 64, 4

Known = tuple[Change, Fingerprint]  # a file whose content the catalogue has
Own = dict[int | None, Fingerprint]  # the contents that photos have now


class Matches(NamedTuple):
    """Files with the photos that they are. All of this must be committed together."""

    known: Sequence[Known]
    strangers: Sequence[Change] = ()  # whose content is new
    states: Mapping[int, State] = {}  # for the photos that no file stands for any more
    stale_skips: Sequence[bytes] = ()
    counts: Mapping[Outcome, int] = {}  # of the photos that are not among the files


def match(
    database: Database, found: Scan, differences: Differences, retimed: frozenset[int]
) -> Iterator[Matches]:
    """`retimed` photos have moved and lost their times, so a quick hash is proof enough."""
    matcher = _Matcher(database, found, differences, retimed)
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
    # In one piece, or a kill in the middle of a swap would leave two photos on one path.
    yield matcher.rest()


class _Matcher:
    """It reads the catalogue while earlier batches are committed, and does not depend on when."""

    def __init__(
        self, database: Database, found: Scan, differences: Differences, retimed: frozenset[int]
    ) -> None:
        self._database, self._found, self._differences = database, found, differences
        self._retimed, self._own_roots = retimed, found.roots.here()
        self._is_gone, self._real_key = gone_test(), resolver()
        sizes = [change.file.size for change in differences.unknown]
        self._may_lose = cache(partial(moves.may_lose_photos, database, found, new_sizes=sizes))
        changes = differences.intact + differences.unknown
        self._staying = {change.photo for change in differences.intact}
        self._staying.update(number for change in changes for number in change.merged)
        # Photos whose path now has something else, for all that is known so far.
        self._replaced = {change.photo for change in differences.unknown if change.photo}
        self._looked_up: set[int] = set()  # contents
        self._displaced: dict[Fingerprint, list[tuple[Photo, moves.Place]]] = defaultdict(list)
        self._times: set[tuple[Fingerprint, int]] = set()  # of those, with their files' times
        self._elsewhere: dict[bytes, list[Photo]] = defaultdict(list)  # not scanned; by real path
        self._undecided: list[Known] = []
        self._strangers: list[Change] = []
        self._counts = Counter[Outcome]()

    def of_known_size(self, changes: list[Change]) -> list[Change]:
        """The rest are strangers, and need not be read twice."""
        if len(changes) <= FILES_A_LOOKUP:
            return changes
        sizes = [each.file.size % SIZE_MODULUS for each in changes]
        known = np.isin(sizes, photos.content_sizes(self._database))
        pairs = list(zip(changes, known.tolist(), strict=True))
        self._strangers += [change for change, is_known in pairs if not is_known]
        return [change for change, is_known in pairs if is_known]

    def intact(self, changes: list[Change]) -> Matches:
        own = self._own_fingerprints(changes)
        self._look_up(photos.contents_like(self._database, {f.quick_hash for f in own.values()}))
        self._strangers += [each for each in changes if each.photo not in own]  # removed meanwhile
        return Matches([(self._joined(c), own[c.photo]) for c in changes if c.photo in own])

    def settled(self, changes: list[Change], pool: ThreadPoolExecutor) -> Matches:
        """Those whose fate depends on no other file's. The others are kept for `rest`."""
        own, known = self._own_fingerprints(changes), []
        for change, content in zip(changes, self._contents(changes, own, pool), strict=True):
            if content is None:
                self._strangers.append(change)
            elif content == own.get(change.photo):
                self._replaced.discard(change.photo)
                self._staying.add(change.photo)
                known.append((self._joined(change), content))
            elif change.photo is None and self._other_names(change):
                joined = self._joined(change)
                if joined.photo and real_key(change.file.path) != change.file.path:
                    self._counts["unchanged"] += 1  # it stays under the other link
                else:
                    known.append((joined, content))
            elif change.photo or content in self._displaced:
                self._undecided.append((change, content))
            else:  # a copy
                known.append((change, content))
        return Matches(known)

    def rest(self) -> Matches:
        """The files that remain, each with the photo that moved there, and the photos left over."""
        differences, ousted = self._differences, {c.photo for c, _ in self._undecided if c.photo}
        left = [
            place
            for content in {content for _, content in self._undecided}
            for photo, place in self._displaced.get(content, ())
            if self._is_leaving(photo, place.key)
        ]
        arrived = [
            moves.Place(change.file.path, change.photo or 0, content, change.file.mtime_ns)
            for change, content in self._undecided
        ]
        claims = moves.claims(left, arrived, overwritten=self._replaced - ousted)
        claimed = set(claims.values())

        def decided(change: Change) -> Change:
            photo = claims.get(change.file.path, None if change.photo in claimed else change.photo)
            return change if photo == change.photo else change._replace(photo=photo)

        known = [(decided(change), content) for change, content in self._undecided]
        strangers = list(map(decided, sorted(self._strangers)))
        kept = self._staying.union((c.photo for c, _ in known), (c.photo for c in strangers))
        states = differences.states | dict.fromkeys(ousted, State.MISSING)
        self._counts["missing"] = len((differences.gone | ousted) - kept)
        states = {number: state for number, state in states.items() if number not in kept}
        return Matches(known, strangers, states, differences.stale_skips, self._counts)

    def _own_fingerprints(self, changes: list[Change]) -> Own:
        held = photos.by_number(self._database, [each.photo for each in changes if each.photo])
        known = photos.fingerprints(self._database, {photo.content for photo in held.values()})
        return {n: known[p.content].turned(None) for n, p in held.items() if p.content in known}

    def _contents(
        self, changes: list[Change], own: Own, pool: ThreadPoolExecutor
    ) -> list[Fingerprint | None]:
        """Each file's fingerprint, if the catalogue has it."""
        paths = [change.file.path for change in changes]
        hashes = list(pool.map(partial(or_none, quick_hash), paths))
        known = photos.contents_like(self._database, filter(None, hashes))
        self._look_up(known)
        by_hash: dict[int | None, set[Fingerprint]] = defaultdict(set)
        for each in known.values():
            by_hash[each.quick_hash].add(each.turned(None))
        alike = [by_hash[each] for each in hashes]
        contents = [self._trusted(*pair, own) for pair in zip(changes, alike, strict=True)]
        doubtful = [place for place, each in enumerate(contents) if alike[place] and not each]
        read = pool.map(partial(or_none, fingerprint), [paths[place] for place in doubtful])
        for place, content in zip(doubtful, read, strict=True):
            contents[place] = content if content in alike[place] else None
        return contents

    def _trusted(self, change: Change, alike: set[Fingerprint], own: Own) -> Fingerprint | None:
        """The content of a file that has only moved, told by its quick hash alone."""
        if change.photo:
            is_retimed = change.photo in self._retimed
            return own[change.photo] if is_retimed and own.get(change.photo) in alike else None
        if len(alike) != 1:
            return None
        [only], mtime_ns = alike, change.file.mtime_ns
        is_held = any(p.file and p.file.mtime_ns == mtime_ns for p in self._other_names(change))
        return only if is_held or (only, mtime_ns) in self._times else None

    def _look_up(self, contents: dict[int, Fingerprint]) -> None:
        """Note which photos of these contents have left, and which were not scanned."""
        new, roots = contents.keys() - self._looked_up, self._found.roots
        self._looked_up |= new
        for photo in photos.by_content(self._database, new):
            if photo.file is None or photo.number in self._staying:
                continue
            key, content = roots.key_of(photo.file), contents[photo.content].turned(None)
            if self._is_leaving(photo, key):
                place = moves.Place(key, photo.number, content, photo.file.mtime_ns)
                self._displaced[content].append((photo, place))
                self._times.add((content, place.mtime_ns))
            elif key not in self._found.rows.at and roots[photo.file.root].here:
                self._elsewhere[self._real_key(key)].append(photo)

    def _other_names(self, change: Change) -> list[Photo]:
        """The photos that have this very file, through a link in a place that was not scanned."""
        return self._elsewhere.get(self._real_key(change.file.path), []) if self._elsewhere else []

    def _joined(self, change: Change) -> Change:
        others = [p.number for p in self._other_names(change) if p.state == State.PRESENT]
        if not others:
            return change
        photo, *merged = [change.photo, *others] if change.photo else others
        return Change(change.file, photo, (*change.merged, *merged))

    def _is_leaving(self, photo: Photo, key: bytes) -> bool:
        if photo.file is None or photo.number in self._staying:
            return False
        if photo.state == State.MISSING or photo.number in self._replaced:
            return True
        if photo.number in self._differences.gone:
            return True
        is_here = photo.file.root in self._own_roots
        return is_here and self._is_gone(key) and self._may_lose(self._own_roots.owner(key))
