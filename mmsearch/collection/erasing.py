"""Erase what a write removed or replaced from the files around the catalogue.

Each revision logs what it erased, and a note in the folder says how far that has been done. So a
kill is made up for by the next write, and each machine that shares a server tidies its own folder.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.catalog import CLONING, Catalog
from mmsearch.errors import CollectionError
from mmsearch.ranking.look_store import FILE_NAME, LookStore
from mmsearch.ranking.subjects import new_keys

NOTE = "erased"


@contextmanager
def finishing(catalog: Catalog) -> Iterator[None]:
    """Around the writes of one call. One that fails or is interrupted may have saved some."""
    before = _token(catalog)
    try:
        yield
    except (Exception, KeyboardInterrupt):
        with suppress(CollectionError):  # the first error says more
            if _token(catalog) != before:
                _finish(catalog)
        raise
    _finish(catalog)


def _token(catalog: Catalog) -> str | None:
    return catalog.revision().token if catalog.database.exists() else None


def _finish(catalog: Catalog) -> None:
    if not catalog.exists():
        return
    catalog.drop_replaced()
    try:
        _erase_from_folder(catalog)
    except OSError as error:
        raise CollectionError(
            f"The change is saved, but what was removed could not yet be erased from the files "
            f"of {catalog.folder} ({error}). The next write by a user who may change that file "
            "does it. Or delete the folder 'snapshots' there, which is made again."
        ) from error
    finally:
        catalog.erase_leftovers()


def _erase_from_folder(catalog: Catalog) -> None:
    note, store = catalog.folder / NOTE, LookStore(catalog.folder / FILE_NAME)
    revision, erased = catalog.revision(), None
    with suppress(FileNotFoundError, ValueError):
        number, token = note.read_text().split()
        erased = catalog.changed("erased", int(number), token)
    if erased is None:  # the folder is new or from an earlier release, or a backup was restored
        # No photo has the number 0, but looking for it deletes the snapshots that are not ours.
        erased = np.r_[0, catalog.changed("erased", 0)]
        shutil.rmtree(catalog.folder / CLONING, ignore_errors=True)
    if len(erased):
        from mmsearch.ranking.sources import erase_from_snapshots

        erase_from_snapshots(catalog, erased, "photos")
        erase_from_snapshots(catalog, erased, "sentences")
    # A deep search may have stored a look just after its photo was erased.
    if store.file.exists() and (len(erased) or store.file.stat().st_mtime >= note.stat().st_mtime):
        store.upgrade(new_keys(catalog.view()))
        owners = store.owners()
        store.erase(owners - photos.used_contents(catalog.database, owners))
    with suppress(OSError):  # without the note, the next write only does this again
        note.write_text(f"{revision.number} {revision.token}")
