"""The catalogue's tables. indexes/README.md describes them. A change needs a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

FORMAT = 3  # the newest migration

# Only INTEGER makes a SQLite key the row's own address.
Number = BigInteger().with_variant(Integer, "sqlite")
schema = MetaData()


def _numbered(name: str) -> Column[int]:
    return Column(name, Number, primary_key=True, autoincrement=False)


def _content() -> Column[int]:
    """The key of a row that is deleted when its content is."""
    owner = ForeignKey("contents.number", ondelete="CASCADE")
    return Column("content", Number, owner, primary_key=True, autoincrement=False)


def _index(name: str, *columns: str, where: str | None = None) -> Index:
    """An index of the rows that have a value, so that the others cost nothing to write."""
    condition = text(where or f"{columns[0]} IS NOT NULL")
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


head = Table(
    "head",
    schema,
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
    Column("model", Text),
    Column("unsound_contents", LargeBinary),
    Column("folder", LargeBinary),
)

revisions = Table(
    "revisions",
    schema,
    _numbered("revision"),
    Column("token", Text, nullable=False),
    Column("photos", LargeBinary, nullable=False),
    Column("sentences", LargeBinary, nullable=False),
    Column("erased", LargeBinary),
)

roots = Table("roots", schema, _numbered("number"), Column("kind", Text, nullable=False))

locations = Table(
    "locations",
    schema,
    Column("root", BigInteger, ForeignKey("roots.number"), primary_key=True),
    Column("machine", Text, primary_key=True),
    Column("path", LargeBinary, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# What `add` was last told of `videos`, `ocr` and `exclude`, as JSON, for a root and all beneath it.
choices = Table(
    "choices",
    schema,
    Column("root", BigInteger, ForeignKey("roots.number"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

contents = Table(
    "contents",
    schema,
    _numbered("number"),
    Column("probe", BigInteger),
    Column("digest", LargeBinary),
    Column("vector", LargeBinary, nullable=False),
    _index("contents_probe", "probe"),
)

# A video's moments. The first is its most typical, whose vector is also the one in `contents`.
parts = Table(
    "parts",
    schema,
    _content(),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("seconds", Double, nullable=False),
    Column("vector", LargeBinary, nullable=False),
)

# Place 0 has a photo's regions. A video has a row for each of its moments.
regions = Table(
    "regions",
    schema,
    _content(),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("regions", LargeBinary, nullable=False),
)

# What OCR has read. A content that was judged to hold no text has a row too.
texts = Table("texts", schema, _content(), Column("text", Text, nullable=False))

thumbnails = Table("thumbnails", schema, _content(), Column("image", LargeBinary, nullable=False))

# Contents that a photo had before. They stay until `add` ends, as it may find them in other files.
replaced = Table("replaced", schema, _content())

# Nearly every file has these fields, and a column is several times cheaper to write than a row.
COLUMN_FIELDS = ("taken", "camera", "rating", "width", "height", "latitude", "longitude")

photos = Table(
    "photos",
    schema,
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
    Column("metadata_version", SmallInteger),
    *(Column(name, LargeBinary) for name in COLUMN_FIELDS),
    Column("file_metadata", Text, nullable=False),
    Column("user_metadata", Text, nullable=False),
    Column("added", Text),
    Index("photos_id", "id", unique=True),
    Index("photos_content", "content"),
    _index("photos_path", "root", "path"),
    _index("photos_state", "state", where="state <> 0"),
    _index("photos_taken", "taken"),
    _index("photos_undated", "number", where="taken IS NULL"),
    _index("photos_camera", "camera"),
    _index("photos_rating", "rating"),
)

fields = Table(
    "fields",
    schema,
    Column("name", LargeBinary, primary_key=True),
    Column("value", LargeBinary, primary_key=True),
    Column("photo", BigInteger, primary_key=True, autoincrement=False),
    Index("fields_photo", "photo"),
    sqlite_with_rowid=False,
)

# Plain rows, because a full-text index keeps the words of deleted rows until it is rebuilt.
words = Table(
    "words",
    schema,
    Column("token", LargeBinary, primary_key=True),
    Column("photo", BigInteger, primary_key=True, autoincrement=False),
    Index("words_photo", "photo"),
    sqlite_with_rowid=False,
)

# A photo that took over its copy's file when its own had gone. `record` is JSON, to undo that.
merges = Table(
    "merges",
    schema,
    _numbered("photo"),
    Column("root", BigInteger, nullable=False),
    Column("record", Text, nullable=False),
)

skips = Table(
    "skips",
    schema,
    Column("path", LargeBinary, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("mtime_ns", BigInteger, nullable=False),
    Column("decoders", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

sentences = Table(
    "sentences",
    schema,
    _numbered("number"),
    Column("digest", LargeBinary, nullable=False),
    Column("text", LargeBinary, nullable=False),
    Index("sentences_digest", "digest", unique=True),
)

reconstructions = Table(
    "reconstructions",
    schema,
    Column("sentence", BigInteger, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)
