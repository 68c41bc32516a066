"""Format 2. It moves no vector and opens no photo."""

import json
import re

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    SmallInteger,
    Text,
    bindparam,
    column,
    select,
    table,
    text,
)

from mmsearch.catalog.keys import split_keys
from mmsearch.catalog.tables import COLUMN_FIELDS

revision = "2"
down_revision = "1"

_Number = BigInteger().with_variant(Integer, "sqlite")


def _content(**options: bool) -> Column[int]:
    owner = ForeignKey("contents.number", ondelete="CASCADE")
    return Column("content", _Number, owner, autoincrement=False, **options)  # type: ignore[arg-type]


def _key_dates_again(connection: Connection) -> None:
    """Format 1 had dates as the text that they were given in."""
    names = ("number", "file_metadata", "user_metadata", *COLUMN_FIELDS)
    photos = table("photos", *map(column, names))
    fields = table("fields", *map(column, ("name", "value", "photo")))
    page = select(*list(photos.c)[:3]).order_by(photos.c.number).limit(900)
    has_date = re.compile(r'(?<!"taken":)"\d{4}-\d\d-\d\d').search  # a file's `taken` is sound
    after = 0
    while rows := connection.execute(page.where(photos.c.number > after)).all():
        after = rows[-1].number
        keys = {
            number: split_keys(json.loads(described) | json.loads(own))
            for number, described, own in rows
            if '"taken":' in own or has_date(described + own)
        }
        if keys:
            connection.execute(
                photos.update().where(photos.c.number == bindparam("photo")),
                [dict(zip(COLUMN_FIELDS, keys[n][0], strict=True), photo=n) for n in keys],
            )
            connection.execute(fields.delete().where(fields.c.photo.in_(keys)))
        if new := [{"name": k, "value": v, "photo": n} for n in keys for k, v in keys[n][1]]:
            connection.execute(fields.insert(), new)


def upgrade() -> None:
    op.add_column("head", Column("model", Text))
    op.add_column("head", Column("unsound_contents", LargeBinary))
    op.execute("UPDATE head SET model = 'default' WHERE checkpoint IS NULL")
    op.add_column("photos", Column("metadata_version", SmallInteger, server_default="1"))
    undated = text("taken IS NULL")
    op.create_index(
        "photos_undated", "photos", ["number"], sqlite_where=undated, postgresql_where=undated
    )
    _key_dates_again(op.get_bind())
    op.create_table(
        "parts",
        _content(primary_key=True),
        Column("place", Integer, primary_key=True, autoincrement=False),
        Column("seconds", Double, nullable=False),
        Column("vector", LargeBinary, nullable=False),
    )
    op.create_table("texts", _content(primary_key=True), Column("text", Text, nullable=False))
    op.create_table(
        "choices",
        Column("root", BigInteger, ForeignKey("roots.number"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("is_on", SmallInteger, nullable=False),
    )
    op.create_table(
        "thumbnails", _content(primary_key=True), Column("image", LargeBinary, nullable=False)
    )
