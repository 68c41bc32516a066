"""Make a catalogue's tables, or bring them up to date. Each new format is a file in versions/."""

from pathlib import Path

from sqlalchemy import Connection

from mmsearch.catalog import tables
from mmsearch.runtime import forks

_running = forks.Lock()  # Alembic's `context` and `op` are global


def create(connection: Connection) -> None:
    tables.schema.create_all(connection, checkfirst=False)
    stamp(connection, tables.FORMAT)


def stamp(connection: Connection, number: int) -> None:
    """Record the format as Alembic does. Importing it would slow down every first `add`."""
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{number:d}')")


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _running:
        command.upgrade(config, "head")
