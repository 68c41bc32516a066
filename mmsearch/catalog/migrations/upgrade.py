"""Bring a catalogue's schema up to date. Importing Alembic is slow: import this only to do so."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from mmsearch.runtime import forks

_running = forks.Lock()  # Alembic's `context` and `op` are global


def upgrade(connection: Connection, to: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _running:
        command.upgrade(config, to)
