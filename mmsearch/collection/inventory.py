"""Look over a whole collection: its summary, its table and its duplicates."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import as_path, is_online
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.model_choice import model_name
from mmsearch.ingest.report import Folder, Summary
from mmsearch.progress import progress_bar
from mmsearch.search.hits import Hit, Hits, as_table

if TYPE_CHECKING:
    import pandas as pd

    from mmsearch.index.searcher import Searcher

NEIGHBOURS, PHOTOS_A_SEARCH = 8, 1024
ROUNDING = 1e-5  # an exact copy's cosine can fall this far short of 1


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


def find_duplicates(view: CatalogView, searcher: "Searcher", similarity: float) -> list[Hits[Hit]]:
    """Groups joined by near neighbours, the largest first. Each starts with its largest image."""
    numbers = photos.present_numbers(view.database)
    leaders: dict[int, int] = {}

    def leader(number: int) -> int:
        while (above := leaders.setdefault(number, number)) != number:
            leaders[number] = leaders[above]
            number = above
        return number

    with progress_bar("Comparing", total=len(numbers), unit="photo") as bar:
        for start in range(0, len(numbers), PHOTOS_A_SEARCH):
            batch = numbers[start : start + PHOTOS_A_SEARCH]
            found = searcher.search(searcher.vectors(batch), NEIGHBOURS, biased=False)
            for number, nearest in zip(batch.tolist(), found, strict=True):
                for other in nearest.ids[nearest.scores >= similarity - ROUNDING].tolist():
                    if other != number:
                        leaders[leader(other)] = leader(number)
            bar.update(len(batch))
    members = defaultdict(list)
    for number, photo in sorted(photos.by_number(view.database, list(leaders)).items()):
        members[leader(number)].append(photo)
    groups = []
    for group in members.values():
        roots = view.roots_of(group)
        group.sort(key=lambda photo: -photo.file_metadata.get("width", 0))
        vectors = searcher.vectors(np.array([photo.number for photo in group]))
        scored = zip(group, (vectors @ vectors[0]).tolist(), strict=True)
        groups.append(
            Hits([Hit(p.id, roots.path_of(p), p.metadata, s, None, s) for p, s in scored])
        )
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
