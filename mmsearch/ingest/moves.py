"""Every way in which photos change their place.

- A library turns up elsewhere: its root moves, and no file is read (`_relocate`).
- An original has gone and its copy is there: they become one photo (`_reunite`), and two again
  if the original was only unplugged (`_part_again`).
- A content leaves one path for another: its photo follows it (`claims`, which `match` asks).
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import func, select

from mmsearch.catalog import photos, tables
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.database import AMONG, Database
from mmsearch.catalog.fingerprint import SIZE_MODULUS, or_none, quick_hash, same_stamp
from mmsearch.catalog.records import Photo, State, StoredFile
from mmsearch.catalog.roots import (
    WHOLE,
    Root,
    Roots,
    folders_above,
    folders_of,
    gone_test,
    is_online,
    name_of,
)
from mmsearch.ingest.destination import RootChange, retire, save_roots
from mmsearch.ingest.scan import Scan, scan
from mmsearch.ingest.targets import save_choices

SAMPLED, OPENED = 32, 3  # files that are looked for, and looked into, to recognise a library

Sample = list[tuple[Photo, StoredFile]]


class Moved(NamedTuple):
    photos: frozenset[int]  # those whose rows have already moved
    retimed: frozenset[int]  # those of them whose files lost their times on the way


class Place(NamedTuple):
    """Where a photo was, or where a file is."""

    key: bytes
    photo: int  # for a file, the photo that had its path, or 0
    content: Any  # its number or its fingerprint
    mtime_ns: int


Pairs = list[tuple[Place, Place]]


def follow_moves(catalog: Catalog, found: Scan) -> tuple[Scan, Moved]:
    """Save the moves that the catalogue's rows give away. Returns the scan as it is after them."""
    has_changed, moved = _relocate(catalog, found)
    if has_changed:
        found = scan(catalog, found.targets, found)
    for step in (_part_again, _reunite):
        if numbers := step(catalog, found):
            found = scan(catalog, found.targets, found)
            moved = moved._replace(photos=moved.photos.union(numbers))
    return found, moved


def claims(left: list[Place], arrived: list[Place], overwritten: set[int]) -> dict[bytes, int]:
    """The photo that has moved to each path, on the best evidence first.

    With no evidence but the content, a file is only a backup of a photo that was `overwritten`,
    and it does not take the path of a photo that stays.
    """
    leaving = {each.photo for each in left}
    pairs = _paired(left, arrived, [_name_and_time, lambda p: p.mtime_ns, lambda p: p.key])
    taken = {place for pair in pairs for place in pair}
    left = [each for each in left if each not in taken and each.photo not in overwritten]
    arrived = [p for p in arrived if p not in taken and (not p.photo or p.photo in leaving)]
    pairs += _paired(left, arrived, [lambda _: None])
    return {new.key: old.photo for old, new in pairs}


def may_lose_photos(
    database: Database, found: Scan, root: Root, new_sizes: list[int], copied: int = 0
) -> bool:
    """A few photos of an offline root are copies from a drive. Most of them are a move."""
    if not found.is_offline(root) or not len(sizes := photos.sizes_in(database, root)):
        return True
    return 2 * (copied + min(len(new_sizes), int(np.isin(sizes, new_sizes).sum()))) > len(sizes)


def folders_left(found: Scan) -> set[bytes]:
    """The folders of the photos that seem to have been moved: a new file has their name or time."""
    files = [(key, found.files[key]) for key in found.new()]
    clues = {(file.size, clue) for key, file in files for clue in (name_of(key), file.mtime_ns)}
    return folders_of(
        key
        for key, row in found.rows.at.items()
        if key not in found.files
        and row.state == State.PRESENT
        and not clues.isdisjoint([(row.size, name_of(key)), (row.size, row.mtime_ns)])
    )


def sample_of(catalog: Catalog, root: Root) -> Sample:
    sample = photos.sample(catalog.database, root, SAMPLED)
    return [(photo, photo.file) for photo in sample if photo.file]


def lying_in(folder: bytes, sample: Sample) -> Sample:
    """Those that have a file of their name and size there."""
    lying = []
    for photo, file in sample:
        with suppress(OSError):
            if os.stat(folder + file.path).st_size == file.size:
                lying.append((photo, file))
    return lying


def _relocate(catalog: Catalog, found: Scan) -> tuple[bool, Moved]:
    """Find where the roots that are offline, or not on this machine, have turned up."""
    new, own, by_name, taken = found.new(), found.roots.here(), defaultdict(list), set()
    roots = list(found.roots) if new else []
    away = Roots(r for r in roots if not r.here or found.is_offline(r) or not is_online(r.path))
    for key in sorted(new) if any(away) else ():
        by_name[name_of(key), found.files[key].size].append(key)
    above = sorted({each for folder in found.targets.folders for each in folders_above(folder)})
    moves, retimed, seen_at = dict[int, RootChange](), set[int](), []
    for root in sorted(away, key=lambda root: root.path):
        if root.number in moves or root.kind in ("part", "files"):
            continue
        sample = sample_of(catalog, root)
        votes = Counter(
            key.removesuffix(file.path)
            for _, file in sample
            for key in by_name[name_of(file.path), file.size]
            if key.endswith(b"/" + file.path)
        )
        for folder in chain((each for each, _ in votes.most_common(3)), reversed(above)):
            lying = lying_in(folder, sample)
            if 2 * len(lying) <= len(sample) or not _same_bytes(catalog, folder, lying):
                continue
            if folder in taken or not _is_free(catalog, own, root, folder):
                seen_at.append((root.path, folder))  # its files move one by one
                continue
            for inner in away.beneath(root.path):
                if os.path.isdir(path := folder + inner.path.removeprefix(root.path)):
                    moves[inner.number] = (inner.number, inner.kind, path)
                    taken.add(path)
            moves[root.number] = (root.number, "folder", folder)
            times = [os.stat(folder + f.path).st_mtime_ns == f.mtime_ns for _, f in lying]
            if 2 * sum(times) < len(times):
                retimed.update(each.number for each in away.beneath(root.path))
            break

    def photos_of(numbers: Iterable[int]) -> frozenset[int]:
        listed = Roots(away[number] for number in numbers)
        beneath = photos.numbers_beneath(catalog.database, listed, [each.path for each in listed])
        return frozenset(beneath.tolist())

    _carry_choices(catalog, found, [(old, new) for old, new in seen_at if not is_online(old)])
    save_roots(catalog, list(moves.values()))
    return bool(moves or seen_at), Moved(photos_of(moves), photos_of(retimed))


def _same_bytes(catalog: Catalog, folder: bytes, lying: Sample) -> bool:
    opened = lying[:OPENED]
    known = photos.fingerprints(catalog.database, [photo.content for photo, _ in opened])
    hashes = [or_none(quick_hash, folder + file.path) for _, file in opened]
    return hashes == [known[photo.content].quick_hash for photo, _ in opened]


def _is_free(catalog: Catalog, roots: Roots, moving: Root, folder: bytes) -> bool:
    """Whether the folder lies neither inside nor around another root's photos."""
    near = {root for root, _ in roots.spans([folder]) if not root.path.startswith(moving.path)}
    inside = any(root.kind in WHOLE and len(root.path) < len(folder) for root in near)
    return not inside and not len(photos.numbers_beneath(catalog.database, Roots(near), [folder]))


def _reunite(catalog: Catalog, found: Scan) -> list[int]:
    """Each original takes the file of its copy, and the fields of both. Returns the originals."""
    if not (pairs := _originals_and_copies(catalog.database, found)):
        return []
    _carry_choices(catalog, found, _folders_copied(catalog.database, found, pairs))
    with catalog.write() as writer:
        held = photos.by_number(catalog.database, [p.photo for pair in pairs for p in pair])
        saved, retired, records = [], [], []
        for was, now in pairs:
            old, copy = held.get(was.photo), held.get(now.photo)
            if old is None or copy is None or old.file is None:
                continue  # another writer has removed one
            fields = copy.user_metadata | old.user_metadata
            saved.append(copy._replace(number=old.number, id=old.id, user_metadata=fields))
            retired.append((copy._replace(file=old.file), fields))
            record = {
                "file": [os.fsdecode(old.file.path), old.file.size, old.file.mtime_ns],
                "content": old.content,
                "copy": [copy.number, copy.id, copy.added],
                "only_original": list(fields.keys() - copy.user_metadata.keys()),
                "only_copy": list(fields.keys() - old.user_metadata.keys()),
            }
            records.append((old.number, old.file.root, json.dumps(record)))
        writer.save_photos(saved, found.roots)
        retire(writer, found.roots, retired)
        writer.save_merges(records)
    return [photo.number for photo in saved]


def _originals_and_copies(database: Database, found: Scan) -> Pairs:
    """Photos whose files have gone, each with a later photo of its content whose file is there."""
    row, roots, is_gone = tables.photos.c, found.roots.here(), gone_test()
    shared = select(row.content).group_by(row.content).having(func.count() > 1)
    columns = (row.root, row.path, row.state, row.number, row.content, row.mtime_ns)
    statement = select(*columns).where(row.content.in_(shared), row.state != int(State.ASIDE))
    by_content = defaultdict(list)
    for root, path, state, *place in database.tuples(statement.order_by(row.number)):
        if root in roots:
            by_content[place[1]].append((Place(roots[root].path + path, *place), state))
    gone, copies = list[Place](), list[Place]()
    for group in by_content.values():
        is_scanned = any(place.key in found.rows.at for place, _ in group)
        for place, state in group if is_scanned else ():
            if place.key not in found.files and is_gone(place.key):
                gone.append(place)
            elif state != State.MISSING and gone and gone[-1].content == place.content:
                copies.append(place)
    pairs = _paired(gone, copies, [_ending(names) for names in (4, 3, 2, 1, 0)])
    pairs = [(was, now) for was, now in pairs if was.photo < now.photo]
    return _that_have_left(database, found, pairs) if pairs else []


def _that_have_left(database: Database, found: Scan, pairs: Pairs) -> Pairs:
    """Not an original that may only be unplugged, nor one that may have moved to a third path."""
    roots, rows = found.roots.here(), found.rows.at
    arrived = {
        key: file.size
        for key, file in found.files.items()
        if key not in rows or not same_stamp(rows[key], file)
    }
    seen = Counter(roots.owner(was.key) for was, now in pairs if now.key in rows)
    new_sizes = list(arrived.values())
    may_lose = cache(lambda root: may_lose_photos(database, found, root, new_sizes, seen[root]))
    pairs = [(was, now) for was, now in pairs if may_lose(roots.owner(was.key))]
    known = photos.fingerprints(database, {was.content for was, _ in pairs})
    sizes = {each.size for each in known.values()}
    alike = (key for key, size in arrived.items() if size % SIZE_MODULUS in sizes)
    hashes = {or_none(quick_hash, key) for key in alike}
    taken = {number for number, each in known.items() if each.quick_hash in hashes}
    return [(was, now) for was, now in pairs if was.content not in taken]


def _folders_copied(database: Database, found: Scan, pairs: Pairs) -> list[tuple[bytes, bytes]]:
    """The roots that most of their photos are leaving, each with the folder of the copies."""
    roots, votes = found.roots.here(), defaultdict[bytes, Counter[bytes]](Counter)
    for was, now in pairs if found.choices.stored else ():
        for root in roots.above(was.key):
            within = was.key[len(root.path) - 1 :]
            is_alike = now.key.endswith(within)
            folder = now.key.removesuffix(within[1:]) if is_alike else roots.owner(now.key).path
            votes[root.path][folder] += 1
    return [
        (old, folders.most_common(1)[0][0])
        for old, folders in votes.items()
        if 2 * folders.total() > len(photos.numbers_beneath(database, roots, [old]))
    ]


def _carry_choices(catalog: Catalog, found: Scan, moves: list[tuple[bytes, bytes]]) -> None:
    """From folders to their new places, whose own switches stay, and whose exclusions grow."""
    stored, carried = found.choices.stored, dict(found.choices.stored)
    for old, new in moves:
        for folder in stored.keys() & {root.path for root in found.roots.beneath(old)}:
            own = carried.get(place := new + folder.removeprefix(old), {})
            patterns = [*own.get("exclude", []), *stored[folder].get("exclude", [])]
            both = {"exclude": list(dict.fromkeys(patterns))} if patterns else {}
            carried[place] = stored[folder] | own | both
    save_choices(catalog, stored, carried)


def _part_again(catalog: Catalog, found: Scan) -> list[int]:
    """Undo `_reunite` for the originals whose files are back. Returns them."""
    roots, returned = found.roots.here(), {}
    absent = {key for key, row in found.rows.at.items() if row.state and key in found.files}
    new = found.new() | absent  # a copy that was set aside lies on its original's path
    near = {root.number for folder in folders_of(new) for root in roots.above(folder)}
    statement = select(tables.merges).where(tables.merges.c.root.in_(AMONG))
    for number, root, text in catalog.database.rows_among(statement, near):
        path, size, mtime_ns = (record := json.loads(text))["file"]
        file = StoredFile(root, os.fsencode(path), size, mtime_ns, None, None, metadata_version=0)
        if (key := roots.key_of(file)) in new and same_stamp(found.files[key], file):
            returned[number] = file, record
    if not returned:
        return []
    with catalog.write() as writer:
        originals, copies, is_gone = [], [], gone_test()
        held = photos.by_number(catalog.database, returned)
        aside = photos.by_number(catalog.database, [r["copy"][0] for _, r in returned.values()])
        for photo in held.values():
            file, record = returned[photo.number]
            has_moved_back = photo.file is None or is_gone(found.roots.key_of(photo.file))
            if has_moved_back or photo.content != record["content"]:
                continue
            own, other = (
                {name: value for name, value in photo.user_metadata.items() if name not in names}
                for names in (record["only_copy"], record["only_original"])
            )
            number, name, added = record["copy"]
            other |= aside[number].user_metadata if number in aside else {}
            originals.append(photo._replace(file=file, user_metadata=own))
            copies.append(photo._replace(number=number, id=name, user_metadata=other, added=added))
        writer.save_photos(originals + copies, found.roots)
        writer.save_merges([], forget=returned)
    return [photo.number for photo in originals]


def _paired(
    left: list[Place], arrived: list[Place], clues: list[Callable[[Place], Hashable]]
) -> Pairs:
    """Places of one content that agree in the first clue, then in the second, and so on."""
    pairs = Pairs()
    for clue in clues:
        waiting, unpaired = defaultdict(list), []
        for place in sorted(left, key=lambda place: place.photo, reverse=True):
            waiting[place.content, clue(place)].append(place)
        for place in arrived:
            if alike := waiting[place.content, clue(place)]:
                pairs.append((alike.pop(), place))
            else:
                unpaired.append(place)
        left, arrived = [place for alike in waiting.values() for place in alike], unpaired
    return pairs


def _name_and_time(place: Place) -> Hashable:
    return name_of(place.key), place.mtime_ns


def _ending(names: int) -> Callable[[Place], Hashable]:
    return lambda place: tuple(place.key.split(b"/")[::-1][:names])
