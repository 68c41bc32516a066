"""Look over a whole collection: its summary and its table."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mmsearch.catalog import photos, sentences
from mmsearch.catalog.records import State
from mmsearch.catalog.roots import Root, as_path, is_online
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.model_choice import model_name
from mmsearch.results.hits import as_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Folder:
    """A folder that was added, and what `add` remembers for it.

    >>> [folder.path for folder in photos.info().folders if not folder.online]
    """

    path: Path
    photos: int
    online: bool
    exclude: list[str] = field(default_factory=list, hash=False)
    videos: bool = False
    ocr: bool | list[str] = field(default=False, hash=False)


@dataclass(frozen=True)
class Summary:
    """What a collection holds.

    >>> photos.info().missing
    """

    path: Path
    database: str  # the catalogue's file, or its server without the password
    photos: int
    missing: int
    skipped: int
    sentences: int
    encoder: str
    folders: list[Folder]
    model: str = "default"  # or a checkpoint's folder, or an encoder
    hidden: int = 0  # excluded, or trashed or hidden in another program, and not yet pruned


def summarise(view: CatalogView, folder: Path) -> Summary:
    revision, database = view.revision, view.database
    choices = photos.choices(database)
    present: Counter[int] = Counter()
    in_state: Counter[int] = Counter()
    for root, state, count in photos.counts(database):
        present[root] += count * (state == State.PRESENT)
        in_state[state] += count

    def is_listed(root: Root) -> bool:
        """A folder within another is listed only while it has photos: empty, it is not offline."""
        has_rows = root.number in present and root.kind not in ("inner", "part")
        return (
            has_rows or present[root.number] > 0 or any(root.number in c for c in choices.values())
        )

    def described(root: Root) -> Folder:
        inwards = [each.number for each in reversed(view.roots.above(root.path))]
        told = {
            name: by_root[n] for name, by_root in choices.items() for n in inwards if n in by_root
        }
        return Folder(as_path(root.path), present[root.number], is_online(root.path), **told)

    return Summary(
        path=folder,
        database=database.name,
        photos=revision.photo_count,
        missing=in_state[State.MISSING],
        skipped=len(photos.all_skips(database)),
        sentences=sentences.count(database),
        encoder=revision.encoder,
        folders=[described(root) for root in view.roots if is_listed(root)],
        model=model_name(revision),
        hidden=in_state[State.HIDDEN],
    )


def export(view: CatalogView) -> "pd.DataFrame":
    listed = list(photos.everything(view.database))
    roots = view.roots_of(listed)
    rows = [[each.id, roots.path_of(each), State(each.state).name.lower()] for each in listed]
    return as_table(["id", "path", "state"], rows, [each.fields for each in listed])
