"""Make a catalogue's tables, or bring them up to date. No step moves a vector or opens a photo.

A step takes its new tables from tables.py. A format that changes one of them must first write its
earlier form out here, as format 2's `choices` is.
"""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sqlalchemy import Column, Connection, SmallInteger, Table, bindparam, select, text
from sqlalchemy.schema import CreateTable

from mmsearch.catalog import tables
from mmsearch.catalog.database import Database, pages
from mmsearch.catalog.keys import split_keys
from mmsearch.catalog.records import StoredFile
from mmsearch.catalog.roots import ROOTS, roots_from
from mmsearch.catalog.tables import COLUMN_FIELDS, choices, fields, head, photos, words
from mmsearch.catalog.words import words_of

if TYPE_CHECKING:
    from alembic.operations import Operations

STORED_FORMAT = text("SELECT version_num FROM alembic_version")
_HAS_DATE = re.compile(r'(?<!"taken":)"\d{4}-\d\d-\d\d').search  # a file's `taken` is sound


def create(connection: Connection) -> None:
    tables.schema.create_all(connection, checkfirst=False)
    stamp(connection, tables.FORMAT)


def stamp(connection: Connection, number: int) -> None:
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{number:d}')")


def upgrade(database: Database, connection: Connection) -> None:
    """Within a transaction. Another process may have done it first."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    op = Operations(MigrationContext.configure(connection))
    for number, step in [(2, _to_format_2), (3, _to_format_3)]:
        if int(connection.execute(STORED_FORMAT).scalar_one()) < number:
            try:
                step(database, connection, op)
            except json.JSONDecodeError:
                raise database.damaged("the fields of a photo cannot be read") from None
            op.execute(f"UPDATE alembic_version SET version_num='{number}'")


def _to_format_2(database: Database, connection: Connection, op: "Operations") -> None:
    _add(op, head.c.model, head.c.unsound_contents, tables.parts, tables.texts, tables.thumbnails)
    op.execute("UPDATE head SET model = 'default' WHERE checkpoint IS NULL")
    op.add_column("photos", Column("metadata_version", SmallInteger, server_default="1"))
    op.execute("CREATE INDEX photos_undated ON photos (number) WHERE taken IS NULL")
    op.execute("CREATE TABLE choices (root BIGINT, name TEXT, is_on SMALLINT)")
    for rows in _photos(connection):  # format 1 had dates as the text that they were given in
        keys = {
            number: split_keys(json.loads(described) | json.loads(own))
            for number, _, _, described, own in rows
            if '"taken":' in own or _HAS_DATE(described + own)
        }
        if keys:
            connection.execute(
                photos.update().where(photos.c.number == bindparam("photo")),
                [dict(zip(COLUMN_FIELDS, keys[n][0], strict=True), photo=n) for n in keys],
            )
            connection.execute(fields.delete().where(fields.c.photo.in_(keys)))
            database.insert(connection, fields, [(*key, n) for n in keys for key in keys[n][1]])


def _to_format_3(database: Database, connection: Connection, op: "Operations") -> None:
    _add(op, head.c.folder, tables.revisions.c.erased, photos.c.added)
    _add(op, tables.regions, tables.merges, tables.replaced)
    op.execute("UPDATE head SET unsound_contents = NULL")
    op.execute("DELETE FROM texts WHERE text = ''")  # more photos now seem to hold text
    op.execute(
        "INSERT INTO replaced SELECT number FROM contents "
        "WHERE NOT EXISTS (SELECT 1 FROM photos WHERE content = contents.number)"
    )
    chosen = connection.exec_driver_sql("SELECT root, name, is_on FROM choices").all()
    op.drop_table("choices")
    op.drop_table("words")  # a full-text index, which keeps the words of deleted rows
    _add(op, choices, words)
    database.insert(connection, choices, [(*key, json.dumps(bool(on))) for *key, on in chosen])
    roots = roots_from(connection.execute(ROOTS).all(), database.damaged)
    for rows in _photos(connection):
        new = []
        for number, root, path, described, own in rows:
            label = b"" if root is None else roots.label(StoredFile(root, path, 0, 0, None, None))
            tokens = words_of(label, json.loads(described), json.loads(own)).split()
            new += [(token.encode(), number) for token in tokens]
        database.insert(connection, words, new)
    op.create_index("words_photo", "words", ["photo"])


def _add(op: "Operations", *additions: Table | Column[Any]) -> None:
    """Empty columns, and tables without their indexes."""
    for each in additions:
        if isinstance(each, Table):
            op.execute(CreateTable(each))
        else:
            op.add_column(each.table.name, Column(each.name, each.type))


def _photos(connection: Connection) -> Iterator[Any]:
    row = photos.c
    listed = select(row.number, row.root, row.path, row.file_metadata, row.user_metadata)
    return pages(lambda page: connection.execute(page).all(), listed, size=900)
