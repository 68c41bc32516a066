"""The catalogue's photos and sentences, as an index reads them."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mmsearch.catalog import parts, photos, sentences
from mmsearch.catalog.catalog import Catalog
from mmsearch.errors import CollectionError
from mmsearch.index.part_ids import photo_of, place_of
from mmsearch.index.source import Stamp
from mmsearch.runtime.iteration import chunks

if TYPE_CHECKING:
    from mmsearch.models.scorer import Scorer

logger = logging.getLogger(__name__)
SENTENCES_A_COMMIT = 256
VIDEO_HANDICAP = 0.002  # times the logarithm of its number of moments


class PhotoSource:
    def __init__(self, catalog: Catalog, dimension: int) -> None:
        self._catalog, self._dimension = catalog, dimension

    def stamp(self) -> Stamp:
        return _stamp(self._catalog)

    def ids(self) -> np.ndarray:
        database = self._catalog.database
        return np.concatenate([photos.present_numbers(database), parts.further_ids(database)])

    def changed_ids(self, since: Stamp) -> np.ndarray | None:
        return self._catalog.changed("photos", since.revision, since.token)

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        database, is_further = self._catalog.database, place_of(ids) > 0
        found, vectors = photos.vectors(database, ids[~is_further].tolist(), self._dimension)
        if not is_further.any():
            return found, vectors
        further, theirs = parts.further_vectors(database, ids[is_further], self._dimension)
        return np.concatenate([found, further]), np.concatenate([vectors, theirs])

    def handicap(self, ids: np.ndarray) -> np.ndarray | float:
        """The best of many moments is higher by chance alone."""
        numbers = photo_of(ids).tolist()
        if not (counts := parts.counts(self._catalog.database, set(numbers))):
            return 0.0
        return VIDEO_HANDICAP * np.log([counts.get(number, 1) for number in numbers])


class SentenceSource:
    """A sentence is its reconstruction, then its bias. A new model's are made when first needed."""

    def __init__(self, catalog: Catalog, scorer: "Scorer") -> None:
        self._catalog, self._scorer = catalog, scorer
        self.dimension = scorer.encoder.dimension + 1

    def stamp(self) -> Stamp:
        return _stamp(self._catalog)

    def ids(self) -> np.ndarray:
        return sentences.all_numbers(self._catalog.database)

    def changed_ids(self, since: Stamp) -> np.ndarray | None:
        return self._catalog.changed("sentences", since.revision, since.token)

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        database, model = self._catalog.database, self._scorer.id
        texts = sentences.texts_of(database, ids.tolist())
        pieces = [sentences.cached_vectors(database, model, texts, self.dimension)]
        for numbers in chunks(texts.keys() - set(pieces[0][0].tolist()), SENTENCES_A_COMMIT):
            vectors = sentence_vectors(self._scorer, [texts[number] for number in numbers])
            pieces.append((np.array(numbers, np.int64), vectors))
            try:
                sentences.cache_vectors(database, model, numbers, vectors)
            except CollectionError as error:  # a read-only collection can still be searched
                logger.info("The sentences' vectors were not saved: %s", error)
        found, vectors = zip(*pieces, strict=True)
        return np.concatenate(found), np.concatenate(vectors)


def sentence_vectors(scorer: "Scorer", texts: Sequence[str]) -> np.ndarray:
    reconstruction = scorer.reconstruct(texts)
    return np.column_stack([reconstruction.vectors, reconstruction.bias]).astype(np.float32)


def _stamp(catalog: Catalog) -> Stamp:
    revision = catalog.revision()
    return Stamp(revision.uuid, revision.number, revision.token)
