"""Copy a collection into stored format 1, so that opening the copy migrates it."""

from contextlib import closing
from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    insert,
    select,
    text,
)

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.migrations import stamp

TABLES = "head revisions roots locations contents photos fields skips sentences reconstructions"


def _numbered(name: str) -> Column[int]:
    number = BigInteger().with_variant(Integer, "sqlite")
    return Column(name, number, primary_key=True, autoincrement=False)


def create_format_1(connection: Connection) -> None:
    """Its tables, as the first release made them."""
    op = Operations(MigrationContext.configure(connection))

    def partial_index(name: str, table: str, columns: list[str], where: str) -> None:
        op.create_index(
            name, table, columns, sqlite_where=text(where), postgresql_where=text(where)
        )

    stamp(connection, 1)
    op.create_table(
        "head",
        Column("uuid", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False),
        Column("token", Text, nullable=False),
        Column("encoder", Text, nullable=False),
        Column("encoder_identity", Text, nullable=False),
        Column("dimension", Integer, nullable=False),
        Column("checkpoint", LargeBinary),
        Column("index_factory", Text),
        Column("next_number", BigInteger, nullable=False),
        Column("photo_count", BigInteger, nullable=False),
    )
    op.create_table(
        "revisions",
        _numbered("revision"),
        Column("token", Text, nullable=False),
        Column("photos", LargeBinary, nullable=False),
        Column("sentences", LargeBinary, nullable=False),
    )
    op.create_table("roots", _numbered("number"), Column("kind", Text, nullable=False))
    op.create_table(
        "locations",
        Column("root", BigInteger, ForeignKey("roots.number"), primary_key=True),
        Column("machine", Text, primary_key=True),
        Column("path", LargeBinary, nullable=False),
        Column("revision", BigInteger, nullable=False),
    )
    op.create_table(
        "contents",
        _numbered("number"),
        Column("probe", BigInteger),
        Column("digest", LargeBinary),
        Column("vector", LargeBinary, nullable=False),
    )
    partial_index("contents_probe", "contents", ["probe"], "probe IS NOT NULL")
    op.create_table(
        "photos",
        _numbered("number"),
        Column("id", Text, nullable=False),
        Column("content", BigInteger, ForeignKey("contents.number"), nullable=False),
        Column("state", SmallInteger, nullable=False),
        Column("root", BigInteger, ForeignKey("roots.number")),
        Column("path", LargeBinary),
        Column("size", BigInteger),
        Column("mtime_ns", BigInteger),
        Column("sidecar", Text),
        Column("raw_twin", LargeBinary),
        Column("taken", LargeBinary),
        Column("camera", LargeBinary),
        Column("rating", LargeBinary),
        Column("width", LargeBinary),
        Column("height", LargeBinary),
        Column("latitude", LargeBinary),
        Column("longitude", LargeBinary),
        Column("file_metadata", Text, nullable=False),
        Column("user_metadata", Text, nullable=False),
    )
    op.create_index("photos_id", "photos", ["id"], unique=True)
    op.create_index("photos_content", "photos", ["content"])
    partial_index("photos_path", "photos", ["root", "path"], "root IS NOT NULL")
    partial_index("photos_state", "photos", ["state"], "state <> 0")
    for name in ("taken", "camera", "rating"):
        partial_index(f"photos_{name}", "photos", [name], f"{name} IS NOT NULL")
    op.create_table(
        "fields",
        Column("name", LargeBinary, primary_key=True),
        Column("value", LargeBinary, primary_key=True),
        Column("photo", BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_index("fields_photo", "fields", ["photo"])
    if op.get_bind().dialect.name == "sqlite":
        options = "tokenize=ascii, detail=none, columnsize=0"
        op.execute(f"CREATE VIRTUAL TABLE words USING fts5(terms, {options})")
    else:
        op.create_table("words", _numbered("rowid"), Column("terms", Text, nullable=False))
        op.execute("CREATE INDEX words_terms ON words USING gin (string_to_array(terms, ' '))")
    op.create_table(
        "skips",
        Column("path", LargeBinary, primary_key=True),
        Column("size", BigInteger, nullable=False),
        Column("mtime_ns", BigInteger, nullable=False),
        Column("decoders", Text, nullable=False),
        Column("reason", Text, nullable=False),
    )
    op.create_table(
        "sentences",
        _numbered("number"),
        Column("digest", LargeBinary, nullable=False),
        Column("text", LargeBinary, nullable=False),
    )
    op.create_index("sentences_digest", "sentences", ["digest"], unique=True)
    op.create_table(
        "reconstructions",
        Column("sentence", BigInteger, primary_key=True, autoincrement=False),
        Column("model", Text, primary_key=True),
        Column("vector", LargeBinary, nullable=False),
    )


def copy_as_format_1(source: Path, copy: Path, database: str | None) -> None:
    """Without the table of words, which only keyword search reads."""

    def fill(connection):
        create_format_1(connection)
        for name in TABLES.split():
            table = Table(name, MetaData(), autoload_with=connection)
            if rows := old.database.rows(select(table)):
                connection.execute(insert(table), [row._asdict() for row in rows])

    copy.mkdir(parents=True)
    with closing(Catalog(source, database)) as old, closing(Catalog(copy, database)) as new:
        new.database.create(fill)


def stored_format(folder: Path, database: str | None) -> int:
    with closing(Catalog(folder, database)) as catalog:
        return int(catalog.database.rows(text("SELECT version_num FROM alembic_version"))[0][0])
