"""Erase what a write removed or replaced from the files around the catalogue.

Each revision logs what it erased, and a note in the folder says how far that has been done. So a
kill is made up for by the next write, and each machine that shares a server tidies its own folder.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import CLONING, Catalog
from mmsearch.ranking.look_store import FILE_NAME, LookStore
from mmsearch.ranking.subjects import new_keys

NOTE = "erased"


@contextmanager
def finishing(catalog: Catalog) -> Iterator[None]:
    """Around the writes of one call."""
    yield
    if catalog.exists():
        catalog.drop_replaced()
        catalog.vacuum_once()
        with catalog.database.explaining():
            _erase_from_folder(catalog)


def _erase_from_folder(catalog: Catalog) -> None:
    note, store = catalog.folder / NOTE, LookStore(catalog.folder / FILE_NAME)
    revision, erased = catalog.revision(), None
    with suppress(FileNotFoundError, ValueError):
        number, token = note.read_text().split()
        erased = catalog.changed("erased", int(number), token)
    if erased is None or len(erased):  # None: the folder is new, or a backup was restored
        from mmsearch.ranking.sources import erase_from_snapshots

        erase_from_snapshots(catalog, catalog.changed("erased", 0) if erased is None else erased)
        shutil.rmtree(catalog.folder / CLONING, ignore_errors=True)
    # A deep search may have stored a look just after its photo was erased.
    if store.file.exists() and (
        erased is None or len(erased) or store.file.stat().st_mtime >= note.stat().st_mtime
    ):
        store.upgrade(new_keys(catalog.view()))
        owners = store.owners()
        store.erase(owners - photos.used_contents(catalog.database, owners))
    with suppress(OSError):  # without the note, the next write only does this again
        note.write_text(f"{revision.number} {revision.token}")
