"""Look over a whole collection: its summary and its table."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import as_path, is_online
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.model_choice import model_name
from mmsearch.ingest.report import Folder, Summary
from mmsearch.results.hits import as_table

if TYPE_CHECKING:
    import pandas as pd


def summarise(view: CatalogView, folder: Path) -> Summary:
    revision, database = view.revision, view.database
    present: Counter[int] = Counter()
    missing = 0
    for root, state, count in photos.counts(database):
        present[root] += count * (state == State.PRESENT)
        missing += count * (state == State.MISSING)
    listed = [root for root in view.roots if root.number in present]
    # A folder within another is listed only while it has photos: empty, it is not offline.
    listed = [r for r in listed if present[r.number] or r.kind not in ("inner", "part")]
    folders = [Folder(as_path(r.path), present[r.number], is_online(r.path)) for r in listed]
    counts = (
        revision.photo_count,
        missing,
        len(photos.all_skips(database)),
        sentences.count(database),
    )
    return Summary(folder, database.name, *counts, revision.encoder, folders, model_name(revision))


def export(view: CatalogView) -> "pd.DataFrame":
    listed = list(photos.everything(view.database))
    roots = view.roots_of(listed)
    rows = [[each.id, roots.path_of(each), State(each.state).name.lower()] for each in listed]
    return as_table(["id", "path", "state"], rows, [each.metadata for each in listed])
