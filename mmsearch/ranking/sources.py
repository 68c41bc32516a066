"""The catalogue's photos and sentences, as an index reads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from mmsearch.catalog import parts, photos, regions, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.index import snapshot_files
from mmsearch.index.part_ids import photo_of, place_of
from mmsearch.index.regions import ROW_BYTES
from mmsearch.index.source import Stamp
from mmsearch.runtime.iteration import chunks

if TYPE_CHECKING:
    from mmsearch.models.scorer import Scorer

Kind = Literal["photos", "sentences"]
SENTENCES_A_COMMIT = 256
VIDEO_HANDICAP = 0.002  # times the logarithm of its number of moments


class Changes:
    def __init__(self, catalog: Catalog, kind: Kind) -> None:
        self._catalog, self._kind = catalog, kind

    @property
    def folder(self) -> Path:
        return self._catalog.folder / "snapshots" / self._kind

    def stamp(self) -> Stamp:
        revision = self._catalog.revision()
        return Stamp(revision.uuid, revision.number, revision.token)

    def changed_ids(self, since: Stamp) -> np.ndarray | None:
        return self._catalog.changed(self._kind, since.revision, since.token)


def erase_from_snapshots(
    catalog: Catalog, numbers: Sequence[int] | np.ndarray, kind: Kind = "photos"
) -> None:
    """After the commit that removed or replaced these. It needs no model."""
    if len(numbers):
        changes = Changes(catalog, kind)
        snapshot_files.erase(changes.folder, changes, np.asarray(numbers, np.int64))


class PhotoSource(Changes):
    def __init__(self, catalog: Catalog, dimension: int) -> None:
        super().__init__(catalog, "photos")
        self._dimension = dimension

    def ids(self) -> np.ndarray:
        database = self._catalog.database
        return np.concatenate([photos.present_numbers(database), parts.further_ids(database)])

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        database, is_further = self._catalog.database, place_of(ids) > 0
        found, vectors = photos.vectors(database, ids[~is_further].tolist(), self._dimension)
        if not is_further.any():
            return found, vectors
        further, theirs = parts.further_vectors(database, ids[is_further], self._dimension)
        return np.concatenate([found, further]), np.concatenate([vectors, theirs])

    def regions(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, rows = regions.of_ids(self._catalog.database, ids)
        if rows.size != len(found) * ROW_BYTES:
            raise self._catalog.database.damaged("a photo's regions have the wrong length")
        return found, rows.reshape(-1, ROW_BYTES)

    def handicap(self, ids: np.ndarray) -> np.ndarray | float:
        """The best of many moments is higher by chance alone."""
        numbers = photo_of(ids).tolist()
        if not (counts := parts.counts(self._catalog.database, set(numbers))):
            return 0.0
        return VIDEO_HANDICAP * np.log([counts.get(number, 1) for number in numbers])


class SentenceSource(Changes):
    """A sentence is its reconstruction, then its bias. A new model's are made when first needed.

    Only a writer's source `saves` those in the catalogue, since a search never writes to it.
    """

    def __init__(self, catalog: Catalog, scorer: "Scorer", *, saves: bool) -> None:
        super().__init__(catalog, "sentences")
        self._scorer, self._saves = scorer, saves
        self.dimension = scorer.encoder.dimension + 1

    def ids(self) -> np.ndarray:
        return sentences.all_numbers(self._catalog.database)

    def regions(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return ids[:0], np.zeros((0, ROW_BYTES), np.uint8)

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        database, model = self._catalog.database, self._scorer.id
        texts = sentences.texts_of(database, ids.tolist())
        pieces = [sentences.cached_vectors(database, model, texts, self.dimension)]
        for numbers in chunks(texts.keys() - set(pieces[0][0].tolist()), SENTENCES_A_COMMIT):
            vectors = sentence_vectors(self._scorer, [texts[number] for number in numbers])
            pieces.append((np.array(numbers, np.int64), vectors))
            if self._saves:
                sentences.cache_vectors(database, model, numbers, vectors)
        found, vectors = zip(*pieces, strict=True)
        return np.concatenate(found), np.concatenate(vectors)


def sentence_vectors(scorer: "Scorer", texts: Sequence[str]) -> np.ndarray:
    reconstruction = scorer.reconstruct(texts)
    return np.column_stack([reconstruction.vectors, reconstruction.bias]).astype(np.float32)
