import threading
import uuid

import numpy as np
import pytest

from mmsearch.index.regions import COUNT, ROW_BYTES, WIDTH, RegionQueries
from mmsearch.index.searcher import Searcher
from mmsearch.index.source import Scoring, Stamp

DIMENSION = 48


def bias(vectors):
    return 0.3 * vectors[:, 0] ** 2 - 0.2 * vectors[:, 1]


def clustered(count, seed):
    """Unit vectors in clusters, off to one side of the sphere as photos are."""
    centres = np.random.default_rng(0).normal(size=(60, DIMENSION)) + 1
    random = np.random.default_rng(seed)
    vectors = centres[random.integers(60, size=count)] + random.normal(size=(count, DIMENSION))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


KINDS_OF_THING = np.random.default_rng(2).normal(size=(300, WIDTH)).astype(np.float32)


def packed_regions(count, seed):
    """Rows whose regions each lie near one kind of thing."""
    random = np.random.default_rng(seed)
    points = KINDS_OF_THING[random.integers(len(KINDS_OF_THING), size=(count, COUNT))]
    points = 0.7 * points + random.random(points.shape, np.float32) * 2 - 1
    codes = np.clip(points + 2, 0, 3).astype(np.uint8).reshape(count, -1, 4)
    packed = sum(codes[..., n] << 2 * n for n in range(4))
    scales = random.uniform(0.03, 0.05, (count, COUNT)).astype("<f2").view(np.uint8)
    return np.pad(np.hstack([packed, scales]), ((0, 0), (0, 196)))


class Shelf:
    """A VectorSource in memory, with the right answers by brute force."""

    scoring = Scoring("model", DIMENSION, bias)
    queries = np.random.default_rng(1).normal(size=(20, DIMENSION)).astype(np.float32)

    things = RegionQueries(
        KINDS_OF_THING[:20] / 4, *np.float32([[1], [-0.5], [0.5], [0.2]]).repeat(20, axis=1)
    )

    def __init__(self, folder):
        self.folder, self.uuid = folder, str(uuid.uuid4())
        self.stored, self.history, self.reads = {}, [("", [])], 0
        self.packed = {}
        self._lock = threading.Lock()

    def put(self, ids, vectors=None):
        ids = list(ids)
        vectors = clustered(len(ids), seed=len(self.history)) if vectors is None else vectors
        self._commit(self.stored | dict(zip(ids, vectors, strict=True)), ids)
        return self

    def add_regions(self, ids):
        ids = list(ids)
        self.packed |= zip(ids, packed_regions(len(ids), len(self.history)), strict=True)
        self._commit(self.stored, ids)
        return self

    def remove(self, ids):
        gone = set(ids)
        self._commit({id: v for id, v in self.stored.items() if id not in gone}, list(gone))

    def _commit(self, stored, ids):
        with self._lock:
            self.stored, self.history = stored, [*self.history, (str(uuid.uuid4()), ids)]

    def stamp(self):
        with self._lock:
            return Stamp(self.uuid, len(self.history) - 1, self.history[-1][0])

    def ids(self):
        return np.array(list(self.stored), np.int64)

    def changed_ids(self, since):
        history = self.history
        if since.revision >= len(history) or history[since.revision][0] != since.token:
            return None
        return np.array([id for _, ids in history[since.revision + 1 :] for id in ids], np.int64)

    def vectors(self, ids):
        stored = self.stored
        found = [id for id in ids.tolist()[::-1] if id in stored]
        self.reads += len(found)
        return np.array(found, np.int64), np.array([stored[id] for id in found], np.float32)

    def regions(self, ids):
        packed = self.packed
        found = [id for id in ids.tolist()[::-1] if id in packed]
        rows = np.array([packed[id] for id in found], np.uint8).reshape(-1, ROW_BYTES)
        return np.array(found, np.int64), rows

    def searcher(self, scoring=None, **options):
        return Searcher(self, scoring or self.scoring, self.folder, **options)

    def snapshots(self):
        return sorted(header.parent for header in self.folder.glob("*/*/stamp.json"))

    def truth(self, ids, *, biased=True, regions=None):
        vectors = np.array([self.stored[id] for id in ids.tolist()])
        visual = self.queries @ vectors.T + biased * bias(vectors)
        if regions is None:
            return visual
        terms, has = regions.stand_ins(visual.T), np.isin(ids, list(self.packed))
        terms[has] = regions.terms(self.regions(ids[::-1])[1])
        return visual + terms.T

    def recall(self, searcher, *, k=10, allowed=None, **scoring):
        """The share of the true best `k` that is found. All that is found must be right."""
        ids = self.ids() if allowed is None else np.intersect1d(self.ids(), allowed)
        ids = np.sort(ids)
        truth = self.truth(ids, **scoring)
        answers = searcher.search(self.queries, k, allowed=allowed, **scoring)
        shares = []
        for scores, answer in zip(truth, answers, strict=True):
            assert len(set(answer.ids)) == len(answer.ids) == min(k, len(ids))
            assert np.isin(answer.ids, ids).all()
            expected = scores[np.searchsorted(ids, answer.ids)]
            np.testing.assert_allclose(answer.scores, expected, atol=1e-5)
            shares.append(np.isin(ids[np.argsort(-scores)[:k]], answer.ids).mean())
        return np.mean(shares)


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEARCH_CACHE", str(tmp_path / "cache"))
    return Shelf(tmp_path / "snäpshots")


@pytest.fixture
def large(shelf):
    """Too many for exact search, under ids that are not their rows."""
    return shelf.put(range(5, 72_005, 3))
