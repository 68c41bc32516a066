"""What `remove` and `update` choose, and what can be taken out of hits."""

import pickle

import numpy as np
import pytest

from benchmarks.cheap_model import random_vectors
from mmsearch import Hits, InputError
from tests.collection.looking import ids

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def dated(photos, library):
    photos.add(library)
    photos.update({"taken": "2019-06-30T12:00", "album": "Rome"}, folder="2019")
    photos.update({"taken": "2024-06-30T12:00", "album": "Paris"}, paths=library / "2024")
    return photos


def test_remove_takes_every_filter(dated, library):
    assert dated.remove(taken="2019", folder="2024") == dated.remove(folder=[]) == 0
    assert dated.remove(taken=(None, "2019-06-30"), paths=library / "2019/c.bmp") == 1
    assert dated.remove(taken="summer 2019") == dated.remove(folder="2024/june") == 1
    assert sorted(hit.path.name for hit in dated.get()) == ["a.bmp", "b.bmp", "d.bmp"]


def test_nothing_is_changed_by_a_filter_that_may_pass_too_much(dated):
    for options, message in [
        ({}, "Say which photos"),
        ({"taken": (None, None)}, "every photo"),
        ({"taken": "June"}, "more than one period"),
        ({"taken": ""}, "is no date"),
        ({"folder": "."}, "every photo"),
        ({"folder": ""}, "named by a path"),
        ({"folder": ["2019", "2042"]}, "no photo in the folder '2042'"),
        ({"where": {"album": {"!=": "rome"}}}, "Did you mean 'Rome'"),
        ({"where": {"album": {"!=": "Prais"}}}, "Did you mean 'Paris'"),
        ({"where": {"album": {"!=": ""}}}, "every photo"),
        ({"where": {"album": {"not in": []}}}, "every photo"),
        ({"where": {"album": {"contains": ""}}}, "every photo"),
        ({"where": {"width": {"<": "100"}}}, "holds numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            dated.remove(**options)
        with pytest.raises(InputError, match=message):
            dated.update({"seen": True}, **options)
    assert len(dated) == 6 and "seen" not in dated.to_pandas()


def test_a_mistyped_folder_warns(dated):
    for folder in ("2109", ["2019", "2109"]):
        with pytest.warns(UserWarning, match="no photo in the folder '2109'"):
            dated.search("a dog", folder=folder)


def test_hits_give_their_vectors_in_their_order(photos):
    vectors = random_vectors(5)
    photos.add_vectors(vectors, ids=range(5))
    hits = photos.search(vector=vectors[3])
    assert hits.vectors().dtype == np.float32
    assert np.allclose(hits.vectors(), vectors[list(map(int, ids(hits)))])
    assert np.allclose((photos.get([4, 1]) + Hits([hits[0]])).vectors(), vectors[[4, 1, 3]])
    assert hits[:0].vectors().shape == photos.get([]).vectors().shape == (0, vectors.shape[1])
    copied = pickle.loads(pickle.dumps(hits))
    with pytest.raises(InputError, match="pickled"):
        copied.vectors()
    assert copied == hits and np.array_equal(photos.get(copied).vectors(), hits.vectors())
    photos.remove(ids=3)
    with pytest.raises(InputError, match="may have been removed"):
        hits.vectors()
