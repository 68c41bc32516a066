"""The order that words and pixels give together, and its confidence, with the shipped model."""

import numpy as np
import pytest

import mmsearch
from mmsearch.models.confidence import sigmoid
from mmsearch.ranking.words import Match, lift

FIELDS = {
    "cat": {"taken": "2020-05-01T10:00:00", "city": "Porto"},
    "cat again": {"taken": "2019-05-01T10:00:00", "city": "Lisbon", "album": "Cat sitter"},
    "coffee": {"taken": "2019-06-01T10:00:00", "city": "Lisbon"},
    "motorcycle": {"album": "Cat sitter"},
    "rocket": {"title": "Cat Stevens"},
    "astronaut": {"album": "Zanzibar giraffe club"},
}


@pytest.fixture(scope="module")
def photos(model, sample_photos, tmp_path_factory):
    vectors = model.encode_images([sample_photos[name.split()[0]] for name in FIELDS])
    with mmsearch.Collection(tmp_path_factory.mktemp("index")) as photos:
        photos.add_vectors(vectors, ids=FIELDS.keys(), metadata=FIELDS.values())
        yield photos


def sure_of(photos, query, **options):
    return [hit.id for hit in photos.search(query, k=None, min_confidence=0.5, **options)]


def test_a_shared_word_ranks_after_the_pixels_and_before_the_rest(photos):
    found = [hit.id for hit in photos.search("a cat")]
    assert found[:2] == ["cat again", "cat"] and set(found[2:4]) == {"motorcycle", "rocket"}
    assert sure_of(photos, "a cat", sort="-taken") == ["cat", "cat again"]


def test_a_whole_name_ranks_first(photos):
    assert photos.search("Cat Stevens")[0].id == "rocket"
    assert sure_of(photos, "Zanzibar") == ["astronaut"]


def test_a_word_for_an_absent_thing_ranks_first_and_is_no_match(photos):
    assert photos.search("a giraffe")[0].id == "astronaut"
    assert sure_of(photos, "a giraffe") == []


@pytest.mark.parametrize("best", [0.05, 0.2, 0.6, 0.95])
def test_a_word_goes_over_the_best_photo_only_if_that_probably_lacks_the_thing(best):
    unrelated = np.array([-6.0, -5.0])
    lifted = unrelated + lift(Match(np.arange(2), 1), unrelated, is_shown=best > 0.9)
    assert (sigmoid(lifted) > best).tolist() == [best < 0.5] * 2
    assert lifted.min() > unrelated.max()


def test_a_place_and_a_date_rank_and_count_in_confidence_but_do_not_filter(photos):
    hits = photos.search("a cat in Lisbon 2019")
    assert [hit.id for hit in hits[:3]] == ["cat again", "cat", "coffee"] and len(hits) == 6
    assert {"city", "taken"} <= hits[0].matched.keys()
    assert sure_of(photos, "a cat in Lisbon 2019") == ["cat again"]
    assert set(sure_of(photos, "Lisbon")) == {"cat again", "coffee"}
    assert sure_of(photos, "a cat in Tokyo") == sure_of(photos, "cats 2005") == []
    assert sure_of(photos, "Lisbon without a cat") == ["coffee"]
    why = photos.explain("a cat in Lisbon 2019", hits[0])
    assert why.score == pytest.approx(hits[0].score, abs=1e-4)
    assert "Matched city: Lisbon" in repr(why) and "Lisbon" in hits._repr_html_()


def test_neither_wording_nor_a_filter_moves_confidence(photos):
    found = photos.search_many(["cat", "Cats", "show me a photo of a cat"], k=1)
    found.append(photos.search("cat", where={"city": "Porto"}))
    assert [hits[0].confidence for hits in found] == pytest.approx(
        [found[0][0].confidence] * 4, abs=0.01
    )


def test_a_negation_is_the_option(photos):
    typed = photos.search("space travel without people")
    assert typed == photos.search("space travel", without="people")
    assert typed[0].id == "rocket"
