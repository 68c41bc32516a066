"""Format 3. It moves no vector and opens no photo."""

import json

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    Text,
    column,
    select,
    table,
)

from mmsearch.catalog.records import StoredFile
from mmsearch.catalog.roots import ROOTS, roots_from
from mmsearch.catalog.words import words_of

revision = "3"
down_revision = "2"

_Number = BigInteger().with_variant(Integer, "sqlite")


def _content() -> Column[int]:
    owner = ForeignKey("contents.number", ondelete="CASCADE")
    return Column("content", _Number, owner, primary_key=True, autoincrement=False)


def _store_choices_as_json(connection: Connection) -> None:
    rows = connection.exec_driver_sql("SELECT root, name, is_on FROM choices").all()
    op.drop_table("choices")
    choices = op.create_table(
        "choices",
        Column("root", BigInteger, ForeignKey("roots.number"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
    values = [{"root": r, "name": name, "value": json.dumps(bool(on))} for r, name, on in rows]
    op.bulk_insert(choices, values)


def _store_words_as_rows(connection: Connection) -> None:
    """Earlier formats had a full-text index, which keeps the words of deleted rows."""
    op.drop_table("words")
    op.create_table(
        "words",
        Column("token", LargeBinary, primary_key=True),
        Column("photo", BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    names = ("number", "root", "path", "file_metadata", "user_metadata")
    photos = table("photos", *map(column, names))
    page = select(photos).order_by(photos.c.number).limit(5000)
    roots = roots_from(connection.execute(ROOTS).all())
    after, mark = 0, "?" if connection.dialect.name == "sqlite" else "%s"
    while rows := connection.execute(page.where(photos.c.number > after)).all():
        after, new = rows[-1].number, []
        for number, root, path, described, own in rows:
            label = b"" if root is None else roots.label(StoredFile(root, path, 0, 0, None, None))
            tokens = words_of(label, json.loads(described), json.loads(own)).split()
            new += [(token.encode(), number) for token in tokens]
        if new:
            connection.exec_driver_sql(f"INSERT INTO words VALUES ({mark}, {mark})", new)
    op.create_index("words_photo", "words", ["photo"])


def upgrade() -> None:
    op.add_column("head", Column("folder", LargeBinary))
    op.execute("UPDATE head SET unsound_contents = NULL")
    op.execute("DELETE FROM texts WHERE text = ''")  # more photos now seem to hold text
    op.add_column("revisions", Column("erased", LargeBinary))
    op.add_column("photos", Column("added", Text))
    op.create_table(
        "regions",
        _content(),
        Column("place", Integer, primary_key=True, autoincrement=False),
        Column("regions", LargeBinary, nullable=False),
    )
    op.create_table(
        "merges",
        Column("photo", _Number, primary_key=True, autoincrement=False),
        Column("root", BigInteger, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_table("replaced", _content())
    op.execute(
        "INSERT INTO replaced SELECT number FROM contents "
        "WHERE NOT EXISTS (SELECT 1 FROM photos WHERE content = contents.number)"
    )
    _store_choices_as_json(op.get_bind())
    _store_words_as_rows(op.get_bind())
