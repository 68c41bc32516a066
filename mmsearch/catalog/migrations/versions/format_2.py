"""Format 2. It moves no vector and opens no photo."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    SmallInteger,
    Text,
)

revision = "2"
down_revision = "1"

_Number = BigInteger().with_variant(Integer, "sqlite")


def _content(**options: bool) -> Column[int]:
    owner = ForeignKey("contents.number", ondelete="CASCADE")
    return Column("content", _Number, owner, autoincrement=False, **options)  # type: ignore[arg-type]


def upgrade() -> None:
    op.add_column("head", Column("model", Text))
    op.add_column("head", Column("unsound_contents", LargeBinary))
    op.execute("UPDATE head SET model = 'default' WHERE checkpoint IS NULL")
    op.add_column("photos", Column("metadata_version", SmallInteger, server_default="1"))
    op.create_table(
        "parts",
        Column("number", _Number, primary_key=True, autoincrement=False),
        _content(nullable=False),
        Column("seconds", Double),
        Column("vector", LargeBinary, nullable=False),
    )
    op.create_index("parts_content", "parts", ["content"])
    op.create_table(
        "thumbnails", _content(primary_key=True), Column("image", LargeBinary, nullable=False)
    )
