"""Every change to a catalogue. One Writer is one transaction, and makes one revision."""

import json
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnClause, Connection, delete, exists, insert, select, update

from mmsearch.catalog import parts, tables
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint
from mmsearch.catalog.keys import split_keys
from mmsearch.catalog.photos import VECTOR
from mmsearch.catalog.records import Photo, Revision, Skip, State, StoredFile
from mmsearch.catalog.roots import Kind, Roots, machine
from mmsearch.catalog.sentences import digest_of
from mmsearch.catalog.words import words_of
from mmsearch.index.part_ids import part_id
from mmsearch.runtime.iteration import chunks

NUMBER = np.dtype("<i8")
_NO_FILE = (None,) * len(StoredFile._fields)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_unused = ~exists().where(tables.photos.c.content == tables.contents.c.number)


class Writer:
    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self._connection = database, connection
        self.revision = Revision(*connection.execute(select(tables.head).with_for_update()).one())
        self._next_number, self._photo_count = self.revision.next_number, self.revision.photo_count
        self._most_values = database.most_values()
        self._changed_photos: list[int] = []
        self._changed_sentences: list[int] = []

    def new_number(self) -> int:
        """For a root, content, photo or sentence. None is ever given twice."""
        self._next_number += 1
        return self._next_number - 1

    def generated_id(self, number: int) -> str:
        return f"{self.revision.id_prefix}{number}"

    def save_root(self, number: int | None, kind: Kind, path: bytes) -> None:
        """Record a root, or a new one for None, and where it lies on this machine."""
        roots, locations, run = tables.roots, tables.locations, self._connection.execute
        if number is None:
            number = self.new_number()
            run(insert(roots).values(number=number, kind=kind))
        run(update(roots).where(roots.c.number == number).values(kind=kind))
        run(delete(locations).where(locations.c.root == number, locations.c.machine == machine()))
        run(insert(locations).values((number, machine(), path, self.revision.number + 1)))

    def save_choice(self, name: str, root: int, is_on: bool | None) -> None:
        """With None, the root does as the one around it does."""
        choices, run = tables.choices, self._connection.execute
        run(delete(choices).where(choices.c.root == root, choices.c.name == name))
        if is_on is not None:
            run(insert(choices).values((root, name, int(is_on))))

    def add_contents(
        self, vectors: Iterable[np.ndarray], fingerprints: Iterable[Fingerprint | None]
    ) -> list[int]:
        rows: list[tuple[Any, ...]] = [
            (self.new_number(), *(known or (None, None)), np.asarray(vector, VECTOR).tobytes())
            for vector, known in zip(vectors, fingerprints, strict=True)
        ]
        self._database.insert(self._connection, tables.contents, rows)
        return [row[0] for row in rows]

    def add_parts(self, content: int, moments: Iterable[tuple[float, np.ndarray]]) -> None:
        """The seconds and the vector of each, before any photo has this content."""
        rows = [
            (content, place, seconds, np.asarray(vector, VECTOR).tobytes())
            for place, (seconds, vector) in enumerate(moments)
        ]
        self._database.insert(self._connection, tables.parts, rows)

    def save_texts(self, texts: Mapping[int, str]) -> None:
        """By content."""
        self._delete_among(tables.texts.c.content, texts)
        self._database.insert(self._connection, tables.texts, list(texts.items()))

    def save_thumbnails(self, images: Mapping[int, bytes]) -> None:
        """By content. A thumbnail goes when its content does."""
        self._delete_among(tables.thumbnails.c.content, images)
        self._database.insert(self._connection, tables.thumbnails, list(images.items()))

    def save_photos(self, photos: Sequence[Photo], roots: Roots) -> None:
        """Insert them, each in place of any photo of its number."""
        before = self._delete([p.number for p in photos if p.number < self.revision.next_number])
        rows: list[tuple[Any, ...]] = []
        field_rows, word_rows, changed = [], [], []
        for photo in photos:
            number, metadata, file = photo.number, photo.metadata, photo.file
            columns, keys = split_keys(metadata)
            texts = [_to_json(each) if each else "{}" for each in photo[-2:]]
            state = int(photo.state)
            rows.append((*photo[:3], state, *(file or _NO_FILE), *columns, *texts))
            field_rows += [(name, key, number) for name, key in keys]
            label = roots.label(file) if file else b""
            if words := words_of(label, photo.file_metadata, photo.user_metadata):
                word_rows.append((number, words))
            self._photo_count += state == State.PRESENT
            if before.get(number) != (photo.content, state):
                changed.append((number, photo.content))
        self._log_changed(changed + [(n, before[n][0]) for n, _ in changed if n in before])
        self._database.insert(self._connection, tables.photos, rows)
        self._database.insert(self._connection, tables.fields, field_rows)
        self._database.insert(self._connection, tables.words, sorted(word_rows))

    def remove_photos(self, numbers: Collection[int]) -> None:
        before = self._delete(numbers)
        self._log_changed([(number, content) for number, (content, _) in before.items()])
        self.drop_unused_contents({content for content, _ in before.values()})

    def drop_unused_contents(self, among: Iterable[int] | None = None) -> None:
        statement = delete(tables.contents).where(_unused)
        if among is None:
            self._connection.execute(statement)
        for chunk in chunks(among or (), self._most_values):
            self._connection.execute(statement.where(tables.contents.c.number.in_(chunk)))

    def save_skips(self, skips: Sequence[Skip], *, forget: Iterable[bytes] = ()) -> None:
        self._delete_among(tables.skips.c.path, [*forget, *(skip.path for skip in skips)])
        self._database.insert(self._connection, tables.skips, [tuple(skip) for skip in skips])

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

    def set_index_factory(self, factory: str | None) -> None:
        self._connection.execute(update(tables.head).values(index_factory=factory))

    def set_unsound_contents(self, numbers: bytes) -> None:
        self._connection.execute(update(tables.head).values(unsound_contents=numbers))

    def finish(self) -> None:
        revision, token = self.revision.number + 1, secrets.token_hex(8)
        changed = (self._changed_photos, self._changed_sentences)
        row = (revision, token, *(np.array(each, NUMBER).tobytes() for each in changed))
        self._database.insert(self._connection, tables.revisions, [row])
        counters = {"next_number": self._next_number, "photo_count": self._photo_count}
        self._connection.execute(
            update(tables.head), {"revision": revision, "token": token, **counters}
        )

    def _log_changed(self, photos: list[tuple[int, int]]) -> None:
        """Tell the index of every vector of these photos, each given with a content."""
        self._changed_photos += dict(photos)
        if photos and self._connection.execute(parts.ANY).first():
            counts: dict[int, int] = {}
            for chunk in chunks({content for _, content in photos}, self._most_values):
                counts.update(self._connection.execute(parts.COUNTS, {"among": chunk}).all())
            self._changed_photos += [
                part_id(number, place)
                for number, content in photos
                for place in range(1, counts.get(content, 0))
            ]

    def _delete(self, numbers: Collection[int]) -> dict[int, tuple[int, int]]:
        """Delete photos' rows. Returns the content and the state that each had."""
        photos = tables.photos.c
        statement = select(photos.number, photos.content, photos.state)
        before = {
            number: (content, state)
            for chunk in chunks(numbers, self._most_values)
            for number, content, state in self._connection.execute(
                statement.where(photos.number.in_(chunk))
            ).all()
        }
        for column in (tables.fields.c.photo, tables.words.c.rowid, photos.number):
            self._delete_among(column, before)
        self._photo_count -= sum(state == State.PRESENT for _, state in before.values())
        return before

    def _delete_among(self, column: ColumnClause[Any], values: Iterable[Any]) -> None:
        table: Any = column.table
        for chunk in chunks(values, self._most_values):
            self._connection.execute(delete(table).where(column.in_(chunk)))
