"""Every change to a catalogue. One Writer is one transaction, and makes one revision."""

import json
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Executable, Table, bindparam, delete, exists, insert, select

from mmsearch.catalog import parts, tables
from mmsearch.catalog.database import AMONG, Database
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.catalog.keys import split_keys
from mmsearch.catalog.photos import VECTOR, within
from mmsearch.catalog.records import Photo, Revision, Skip, State, StoredFile
from mmsearch.catalog.roots import (
    Kind,
    Root,
    Roots,
    file_key,
    folder_key,
    folders_above,
    machine,
    parent_of,
)
from mmsearch.catalog.sentences import digest_of
from mmsearch.catalog.words import words_of
from mmsearch.index.part_ids import part_id
from mmsearch.runtime.iteration import chunks

NUMBER = np.dtype("<i8")
_NO_FILE = (None,) * len(StoredFile._fields)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_unused = ~exists().where(tables.photos.c.content == tables.contents.c.number)


class _Stored(NamedTuple):
    content: int
    state: int
    added: str | None


class Writer:
    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self._connection = database, connection
        self.revision = Revision(*connection.execute(select(tables.head).with_for_update()).one())
        self._next_number, self._photo_count = self.revision.next_number, self.revision.photo_count
        self._most_values = database.most_values()
        self._changed_photos: list[int] = []
        self._changed_sentences: list[int] = []
        self._erased: list[int] = []
        self._token = secrets.token_hex(8)
        self._now = datetime.now().astimezone().isoformat()

    def new_number(self) -> int:
        """For a root, content, photo or sentence. None is ever given twice."""
        self._next_number += 1
        return self._next_number - 1

    def generated_id(self, number: int) -> str:
        """It ends at random, because a restored backup counts the same numbers again."""
        return f"{self.revision.id_prefix}{number}-{self._token[:8]}"

    def save_root(self, number: int | None, kind: Kind, path: bytes) -> None:
        """Record a root, or a new one for None, and where it lies on this machine."""
        roots, locations, run = tables.roots, tables.locations, self._connection.execute
        if number is None:
            number = self.new_number()
            run(insert(roots).values(number=number, kind=kind))
        run(roots.update().where(roots.c.number == number).values(kind=kind))
        run(delete(locations).where(locations.c.root == number, locations.c.machine == machine()))
        run(insert(locations).values((number, machine(), path, self.revision.number + 1)))

    def save_choice(self, name: str, root: int, value: Any) -> None:
        """Any JSON value. With None, the root does as the one around it does."""
        choices, run = tables.choices, self._connection.execute
        run(delete(choices).where(choices.c.root == root, choices.c.name == name))
        if value is not None:
            run(insert(choices).values((root, name, _to_json(value))))

    def add_contents(
        self, vectors: Iterable[np.ndarray], fingerprints: Iterable[Fingerprint | None]
    ) -> list[int]:
        rows: list[tuple[Any, ...]] = [
            (self.new_number(), *(known or (None, None)), np.asarray(vector, VECTOR).tobytes())
            for vector, known in zip(vectors, fingerprints, strict=True)
        ]
        self._database.insert(self._connection, tables.contents, rows)
        return [row[0] for row in rows]

    def replace_vectors(
        self, contents: Collection[int], vectors: Mapping[tuple[int, int], bytes], otherwise: bytes
    ) -> None:
        """Another encoder's, by content and place. The regions go, and no index is told."""
        self._delete_among(tables.regions.c.content, contents)
        run, moment = self._connection.execute, tables.parts.c
        statement = tables.contents.update().where(tables.contents.c.number == bindparam("key"))
        run(statement, [{"key": n, "vector": vectors.get((n, 0), otherwise)} for n in contents])
        moments = select(moment.content, moment.place).where(moment.content.in_(AMONG))
        for content, place in self._among(moments, contents):
            statement = tables.parts.update().where(
                moment.content == content, moment.place == place
            )
            run(statement, {"vector": vectors.get((content, place), otherwise)})

    def save_digests(self, digests: Mapping[int, bytes]) -> None:
        """By content."""
        for number, digest in digests.items():
            content = tables.contents.update().where(tables.contents.c.number == number)
            self._connection.execute(content.values(digest=digest))

    def add_parts(self, content: int, moments: Iterable[tuple[float, np.ndarray]]) -> None:
        """The seconds and the vector of each, before any photo has this content."""
        rows = [
            (content, place, seconds, np.asarray(vector, VECTOR).tobytes())
            for place, (seconds, vector) in enumerate(moments)
        ]
        self._database.insert(self._connection, tables.parts, rows)

    def save_regions(self, rows: Mapping[tuple[int, int], bytes]) -> None:
        """By content and place, in place of all that those contents had."""
        contents, photos = {content for content, _ in rows}, tables.photos.c
        contents = self._existing(tables.contents, contents)  # some may be removed
        self._save(tables.regions, [(*key, row) for key, row in rows.items() if key[0] in contents])
        holders = select(photos.number, photos.content).where(photos.content.in_(AMONG))
        self._changed_photos += self._index_ids(self._among(holders, contents))

    def save_texts(self, texts: Mapping[int, str]) -> None:
        """By content."""
        self._save(tables.texts, [*texts.items()])

    def forget_texts(self, contents: Iterable[int]) -> None:
        self._delete_among(tables.texts.c.content, contents)

    def save_thumbnails(self, images: Mapping[int, bytes]) -> None:
        """By content. A thumbnail goes when its content does."""
        self._save(tables.thumbnails, [*images.items()])

    def save_photos(self, photos: Sequence[Photo], roots: Roots) -> None:
        """Insert them, each in place of any photo of its number."""
        before = self._delete([p.number for p in photos if p.number < self.revision.next_number])
        rows: list[tuple[Any, ...]] = []
        field_rows, word_rows, changed, replaced = [], [], [], []
        for given in photos:
            number, file, state = given.number, given.file, int(given.state)
            old = before.get(number)
            photo = given._replace(added=old.added if old else given.added or self._now)
            columns, keys = split_keys(photo.fields)
            described, own = photo.file_metadata, photo.user_metadata
            texts = [_to_json(each) if each else "{}" for each in (described, own)]
            rows.append((*photo[:3], state, *(file or _NO_FILE), *columns, *texts, photo.added))
            field_rows += [(name, key, number) for name, key in keys]
            words = words_of(roots.label(file) if file else b"", described, own).split()
            word_rows += [(word.encode(), number) for word in words]
            self._photo_count += state == State.PRESENT
            if not old or (old.content, old.state) != (photo.content, state):
                changed.append((number, photo.content))
            if old and old.content != photo.content:
                replaced.append((number, old.content))
        self._changed_photos += self._index_ids(changed)
        self._log_erased(replaced)
        self._restore_roots({photo.file.root for photo in photos if photo.file}, roots)
        self._database.insert(self._connection, tables.photos, rows)
        self._replace_rows(tables.fields, before, field_rows)
        self._replace_rows(tables.words, before, word_rows)
        # An `add` may yet find a file's earlier content in another file. An upload's goes now.
        uploads = {photo.number for photo in photos if photo.file is None}
        self._save(tables.replaced, [*{(old,) for n, old in replaced if n not in uploads}])
        self.drop_unused_contents(old for n, old in replaced if n in uploads)

    def remove_photos(self, numbers: Collection[int]) -> None:
        before = self._delete(numbers)
        for table in (tables.fields, tables.words, tables.merges):
            self._delete_among(table.c.photo, before)
        self._log_erased([(number, old.content) for number, old in before.items()])
        self.drop_unused_contents({old.content for old in before.values()})

    def forget(
        self,
        numbers: Collection[int],
        roots: Roots,
        paths: Iterable[Path] = (),
        *,
        everywhere: bool = False,
    ) -> None:
        """Remove photos, with the skips and emptied roots that name them or these paths, or any."""
        photos, paths = tables.photos.c, list(paths)
        statement = select(photos.root, photos.path).where(photos.number.in_(AMONG))
        stored = self._among(statement, numbers)
        files = {roots[root].path + path for root, path in stored if root is not None}
        self.remove_photos(numbers)
        files.update(map(file_key, paths))
        named = set(map(folder_key, paths))
        around = {root for folder in set(map(parent_of, files)) for root in roots.above(folder)}
        around.update(roots if everywhere else ())
        inside = {root for root in roots if not named.isdisjoint(folders_above(root.path))}
        # Choices outlive photos, and those that keep files out even outlive the folder's removal.
        for root, _, value in self._connection.execute(select(tables.choices)).all():
            around.discard(roots[root])
            if value not in ("true", "[]"):
                inside.discard(roots[root])
        named |= self._drop_empty_roots(around | inside, roots)
        skipped = self._connection.scalars(select(tables.skips.c.path)).all()
        gone = [key for key in skipped if key in files or not named.isdisjoint(folders_above(key))]
        self.save_skips([], forget=gone)

    def _drop_empty_roots(self, among: set[Root], roots: Roots) -> set[bytes]:
        """Returns their paths."""
        run, number = self._connection.scalar, tables.roots.c.number
        used = exists().where(tables.photos.c.root == number)
        merged = exists().where(tables.merges.c.root == number)
        holders = self._connection.scalars(select(number).where(used | merged)).all()
        among = among.difference(*(roots.above(roots[each].path) for each in holders))
        empty = []
        for root in among:  # its photos may be recorded under a root around it
            spans = (within(r, root.path.removeprefix(r.path)) for r in roots.above(root.path))
            if not any(run(select(exists().where(span))) for span in spans):
                empty.append(root.number)
        for column in (tables.choices.c.root, tables.locations.c.root, number):
            self._delete_among(column, empty)
        return {roots[each].path for each in empty}

    def drop_unused_contents(self, among: Iterable[int] | None = None) -> None:
        """Without `among`, of all that photos had before their present ones."""
        if among is None:
            among = self._connection.scalars(select(tables.replaced)).all()
            self._delete_among(tables.replaced.c.content, among)
        self._delete_among(tables.contents.c.number, among, _unused)

    def save_skips(self, skips: Sequence[Skip], *, forget: Iterable[bytes] = ()) -> None:
        self._save(tables.skips, [tuple(skip) for skip in skips], forget)

    def save_merges(self, rows: Sequence[tuple[int, int, str]], forget: Iterable[int] = ()) -> None:
        self._save(tables.merges, rows, forget)

    def add_sentences(self, texts: Sequence[str], model: str, vectors: np.ndarray) -> None:
        numbers = [self.new_number() for _ in texts]
        rows = [(n, digest_of(t), t.encode()) for n, t in zip(numbers, texts, strict=True)]
        cached = [
            (n, model, v.astype(VECTOR).tobytes()) for n, v in zip(numbers, vectors, strict=True)
        ]
        self._database.insert(self._connection, tables.sentences, rows)
        self._database.insert(self._connection, tables.reconstructions, cached)
        self._changed_sentences += numbers

    def remove_sentences(self, numbers: Collection[int]) -> None:
        self._delete_among(tables.reconstructions.c.sentence, numbers)
        self._delete_among(tables.sentences.c.number, numbers)
        self._changed_sentences += numbers
        self._erased += numbers

    def set_head(self, **values: Any) -> None:
        """By the names of the columns of `head`."""
        self._connection.execute(tables.head.update(), values)

    def finish(self) -> None:
        revision, token = self.revision.number + 1, self._token
        changed = (self._changed_photos, self._changed_sentences, self._erased)
        row = (revision, token, *(np.array(each, NUMBER).tobytes() for each in changed))
        self._database.insert(self._connection, tables.revisions, [row])
        counters = {"next_number": self._next_number, "photo_count": self._photo_count}
        self.set_head(revision=revision, token=token, **counters)

    def _index_ids(self, photos: Sequence[tuple[int, int]]) -> list[int]:
        """Of every vector of these photos, each given with a content."""
        ids = [number for number, _ in photos]
        if photos and self._connection.execute(parts.ANY).first():
            counts = dict(self._among(parts.COUNTS, {content for _, content in photos}))
            for number, content in photos:
                ids += [part_id(number, place) for place in range(1, counts.get(content, 0))]
        return ids

    def _log_erased(self, photos: Sequence[tuple[int, int]]) -> None:
        self._changed_photos += self._index_ids(photos)
        self._erased += [number for number, _ in photos]

    def _restore_roots(self, numbers: set[int], roots: Roots) -> None:
        """A `remove` may have emptied and dropped a root since the caller read it."""
        for number in numbers - self._existing(tables.roots, numbers):
            self._connection.execute(insert(tables.roots).values((number, roots[number].kind)))
            self.save_root(number, roots[number].kind, roots[number].path)

    def _existing(self, table: Table, numbers: Iterable[int]) -> set[int]:
        listed = select(table.c.number).where(table.c.number.in_(AMONG))
        return {number for (number,) in self._among(listed, numbers)}

    def _delete(self, numbers: Collection[int]) -> dict[int, _Stored]:
        """Delete rows of `photos`, and return what each had."""
        photos = tables.photos.c
        statement = select(photos.number, photos.content, photos.state, photos.added)
        rows = self._among(statement.where(photos.number.in_(AMONG)), numbers)
        before = {row[0]: _Stored(*row[1:]) for row in rows}
        self._delete_among(photos.number, before)
        self._photo_count -= sum(row.state == State.PRESENT for row in before.values())
        return before

    def _save(self, table: Table, rows: Sequence[Any], forget: Iterable[Any] = ()) -> None:
        """Each in place of the rows that have the same value in their first column."""
        self._delete_among(table.c[0], {*forget, *(row[0] for row in rows)})
        self._database.insert(self._connection, table, rows)

    def _replace_rows(self, table: Table, photos: Iterable[int], rows: list[Any]) -> None:
        """Give these photos those rows, which end in the photo. Most are often there already."""
        old = set(self._among(select(table).where(table.c.photo.in_(AMONG)), photos))
        stale = {row[-1] for row in old.difference(rows)}
        self._delete_among(table.c.photo, stale)
        new = [row for row in rows if row[-1] in stale or row not in old] if old else rows
        self._database.insert(self._connection, table, new)

    def _among(self, statement: Executable, values: Iterable[Any]) -> list[Any]:
        """The driver's own tuples, which are several times quicker than SQLAlchemy's rows."""
        rows: list[Any] = []
        for piece in chunks(values, self._most_values):
            with self._connection.execute(statement, {"among": piece}) as result:
                rows += result.cursor.fetchall()
        return rows

    def _delete_among(self, column: Any, values: Iterable[Any], *only: Any) -> None:
        for chunk in chunks(values, self._most_values):
            self._connection.execute(delete(column.table).where(column.in_(chunk), *only))
