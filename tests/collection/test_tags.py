"""From photos to words, with the real model."""

import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors


@pytest.fixture(scope="module")
def mixed(album, model, sample_photos, tmp_path_factory):
    """The album, and a cat that has no regions."""
    with mmsearch.Collection(album / "index", model=model) as photos:
        clone = photos.clone(tmp_path_factory.mktemp("tags") / "index")
    with clone:
        clone.add_vectors(model.encode_images(sample_photos["cat"]), ids=["vector"])
        yield clone


def test_a_tags_confidence_is_that_of_a_search(mixed):
    words = ["cat", "my bicycle", "photos of coffee", "a rocket at dusk", "cat or dog", "no cats"]
    table = mixed.tags([*words, "cat"], min_confidence=0)
    assert len(table) == len(words) * len(mixed)
    for word in words:
        tagged = table[table.tag == word].set_index("id").confidence.to_dict()
        found = {hit.id: hit.confidence for hit in mixed.search(word, k=None)}
        assert tagged == pytest.approx(found, abs=1e-3)


def test_photos_get_the_tags_of_what_they_show(mixed):
    table = mixed.tags()
    assert list(table) == ["id", "tag", "confidence"] and table.confidence.min() >= 0.5
    assert all(each.is_monotonic_decreasing for _, each in table.groupby("id").confidence)
    assert set(table[table.tag == "cat"].id) == {hit.id for hit in mixed.search("cat", k=2)}
    assert {"motorcycle", "rocket", "coffee"} <= set(table.tag)
    within = table[table.id.isin([hit.id for hit in mixed.get(folder="2024")])]
    assert mixed.tags(folder="2024").tag.tolist() == within.tag.tolist()
    for empty in (mixed.tags([]), mixed.tags(ids=[]), mixed.tags(min_confidence=1)):
        assert list(empty) == list(table) and not len(empty)


def test_what_cannot_be_tagged_is_refused(mixed, tmp_path):
    for options in ({"words": ""}, {"words": [7]}, {"min_confidence": 50}, {"taken": "soon"}):
        with pytest.raises(mmsearch.InputError):
            mixed.tags(**options)
    with mmsearch.Collection(tmp_path, model=cheap_model()) as photos:
        photos.add_vectors(random_vectors(1))
        with pytest.raises(mmsearch.ModelError, match="confidence"):
            photos.tags()
