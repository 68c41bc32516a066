"""From photos to words: every photo against every word, with no file read."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mmsearch.catalog import photos
from mmsearch.catalog.database import CHUNK, joined
from mmsearch.catalog.records import State
from mmsearch.catalog.view import CatalogView
from mmsearch.errors import ModelError
from mmsearch.index.part_ids import photo_of
from mmsearch.models.things import tags
from mmsearch.query.library import Library
from mmsearch.query.parse import parse
from mmsearch.query.tree import Shows
from mmsearch.results.hits import Hit, Hits
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

if TYPE_CHECKING:
    from mmsearch.index.searcher import Searcher
    from mmsearch.models.scorer import Scorer

WORDS_AT_ONCE = 2048


def tag_photos(
    view: CatalogView,
    scorer: "Scorer",
    searcher: "Searcher",
    words: list[str] | None,
    allowed: np.ndarray | None,
    least: float,
    search: Callable[[str], Hits[Hit]],
) -> pd.DataFrame:
    """In the order in which the photos were added, each with its surest tag first.

    Things and scenes are scanned for together. A word with logic or a date in it gets a `search`.
    """
    if scorer.reconstruct(["dog"]).confidences is None:
        raise ModelError("Tags need a model that has a confidence, as the default one does.")
    names = tags() if words is None else list(dict.fromkeys(words))
    nameless = Library(view, joined([]), lambda _: joined([]))
    trees = [
        Shows(each) if words is None else parse(each, nameless, date.today()) for each in names
    ]
    shown = {place: tree.text for place, tree in enumerate(trees) if isinstance(tree, Shows)}
    groups = list(chunks(shown, WORDS_AT_ONCE))
    count = view.revision.photo_count if allowed is None else len(allowed)
    found = [(joined([]), joined([]), np.zeros(0))]
    with progress_bar("Tagging", total=count * len(groups), unit="photo") as bar:
        for group in groups:
            for numbers, chances in _chances(scorer, searcher, [shown[n] for n in group], allowed):
                word, photo = np.nonzero(chances >= least)
                found.append((numbers[photo], np.array(group)[word], chances[word, photo]))
                bar.update(len(numbers))
    for place in sorted(set(range(len(names))) - shown.keys()):
        sure = {hit.id: hit.confidence for hit in search(names[place])}
        held = photos.numbers_of(view.database, sure)
        numbers, chances = np.array([*held.values()], np.int64), np.array([sure[i] for i in held])
        found.append((numbers, np.full(len(held), place), chances))
    numbers, word, chances = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-chances, numbers))
    ids = pd.Series(numbers[order]).map(_ids(view, numbers)).astype(object)
    columns = {"id": ids, "tag": np.array(names, object)[word[order]], "confidence": chances[order]}
    return pd.DataFrame(columns).dropna(ignore_index=True)  # a photo may have been removed since


def _chances(
    scorer: "Scorer", searcher: "Searcher", words: list[str], allowed: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Photos' numbers and [words, photos], in batches. A video has its best moment's chance."""
    read = scorer.reconstruct(words)
    assert read.confidences is not None
    for batch in searcher.scan(read.vectors, allowed=allowed, regions=read.regions):
        if len(batch.ids):
            scored = zip(read.confidences, batch.scores + read.bias[:, None], strict=True)
            chances = [confidence.of(scores, batch.has_regions) for confidence, scores in scored]
            numbers, starts = np.unique(photo_of(batch.ids), return_index=True)
            yield numbers, np.maximum.reduceat(np.array(chances), starts, axis=1)


def _ids(view: CatalogView, numbers: np.ndarray) -> dict[int, str]:
    return {
        number: photo.id
        for chunk in chunks(np.unique(numbers).tolist(), CHUNK)
        for number, photo in photos.by_number(view.database, chunk).items()
        if photo.state == State.PRESENT
    }
