"""Copy a collection into stored format 1, so that opening the copy migrates it."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import MetaData, Table, insert, select, text

from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.migrations.upgrade import upgrade

TABLES = "head revisions roots locations contents photos fields skips sentences reconstructions"


def copy_as_format_1(source: Path, copy: Path, database: str | None) -> None:
    """Without the table of words, which only keyword search reads."""

    def fill(connection):
        upgrade(connection, "1")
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
