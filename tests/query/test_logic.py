"""Searches with and, or and not, on generated photos that show known things."""

import random
from dataclasses import replace

import numpy as np
import pytest

import mmsearch
from benchmarks.cheap_model import cheap_model, random_vectors, unit
from mmsearch.models.confidence import Confidence
from mmsearch.models.model import scorer_of

COUNT, THINGS = 500, ("dog", "cat", "ball")
QUERIES = {
    "dog": lambda f: f["dog"],
    "dog or cat": lambda f: f["dog"] or f["cat"],
    "dog and cat": lambda f: f["dog"] and f["cat"],
    "dog without cat or ball": lambda f: f["dog"] and not (f["cat"] or f["ball"]),
    "no dog": lambda f: not f["dog"],
    "Rome or Oslo": lambda f: f["city"] != "Paris",
    "dog except in 2020": lambda f: f["dog"] and f["taken"] < "2020",
    "Cornwall without dog": lambda f: f["album"] == "Cornwall" and not f["dog"],
    "Rex not before 2020": lambda f: "Rex" in f["people"] and f["taken"] > "2020",
    "dog in Rome or cat in Oslo": lambda f: f.get({"Rome": "dog", "Oslo": "cat"}.get(f["city"])),
    "ball or Rex": lambda f: f["ball"] or "Rex" in f["people"],
}


def calibrated_model():
    scorer = scorer_of(model := cheap_model())
    plain, confidence = scorer.reconstruct, Confidence(40, -12)
    scorer.reconstruct = lambda texts: replace(plain(texts), confidences=[confidence] * len(texts))
    return model


@pytest.fixture(scope="module")
def generated():
    chance, model = random.Random(0), calibrated_model()
    rows = [
        {thing: chance.random() < 0.3 for thing in THINGS}
        | {
            "city": chance.choice(["Rome", "Oslo", "Paris"]),
            "taken": f"{chance.choice([2019, 2020])}-05-01",
            "album": chance.choice(["Cornwall", "dog sitter", "misc", "other"]),
            "user": (user := chance.choice("ab")),
            "people": ["Rex"] * (user == "a" and chance.random() < 0.3),
        }
        for _ in range(COUNT)
    ]
    shown = np.array([[row[thing] for thing in THINGS] for row in rows])
    things = scorer_of(model).reconstruct(THINGS).vectors
    rest = random_vectors(COUNT) @ (np.eye(things.shape[1]) - np.linalg.pinv(things) @ things)
    wanted = 0.5 * shown + np.random.default_rng(0).normal(0, 0.03, shown.shape)
    return model, rows, unit(wanted @ np.linalg.pinv(things).T + 0.5 * rest)


@pytest.fixture(scope="module")
def photos(generated, tmp_path_factory):
    model, rows, vectors = generated
    with mmsearch.Collection(tmp_path_factory.mktemp("index"), model=model) as photos:
        photos.add_vectors(vectors, ids=range(COUNT), metadata=rows)
        yield photos


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("query", QUERIES)
def test_all_matches_are_the_right_ones_and_come_first(photos, generated, query):
    right = {str(n) for n, row in enumerate(generated[1]) if QUERIES[query](row)}
    every = photos.search(query, k=None, effort="fast")
    assert set(ids(every[: len(right)])) == right
    assert photos.search(query, k=None, effort="fast", min_confidence=0.5) == every[: len(right)]
    assert (np.diff([hit.score for hit in every]) < 1e-6).all()
    for k, offset in ((5, 0), (20, 30), (50, 170)):
        assert photos.search(query, k=k, offset=offset, effort="fast") == every[offset:][:k]


@pytest.mark.parametrize("query", [*QUERIES, "a dog with Rex", "Rexx", "dog sitter", "Cornwal"])
def test_a_filtered_search_answers_as_a_collection_of_those_photos(
    photos, generated, tmp_path, query
):
    model, rows, vectors = generated
    own = [n for n, row in enumerate(rows) if row["user"] == "b"]
    alone = mmsearch.Collection(tmp_path, model=model)
    alone.add_vectors(vectors[own], ids=own, metadata=[rows[n] for n in own])
    for options in ({"k": 40}, {"k": None, "min_confidence": 0.5}):
        filtered = photos.search(query, where={"user": "b"}, **options)
        whole = alone.search(query, **options)
        assert (ids(filtered), filtered.reading) == (ids(whole), whole.reading)
        for name in ("score", "confidence"):
            values = [getattr(hit, name) for hit in whole]
            assert [getattr(hit, name) for hit in filtered] == pytest.approx(values, abs=1e-5)


def test_explain_adds_up_to_the_hit_and_prints_the_tree(photos):
    options = {"like": ["1", "2"], "unlike": "3", "without": "ball", "text_weight": 0.01}
    hits = photos.search("dog in Rome", **options)
    why = photos.explain("dog in Rome", hits[0], **options)
    assert why.terms == pytest.approx(hits[0].terms, abs=1e-5)
    assert why.terms["text"] == pytest.approx(0.01 * why.text_score)
    assert why.tree == "shows “dog” and place “Rome” and not shows “ball”"
    assert why.tree in hits.reading and why.tree in repr(why)
    assert why.chances["dog"] > 0.5 > why.chances["ball"]


def test_examples_change_the_order_of_all_matches_but_not_which_they_are(photos):
    plain = photos.search("dog or cat", k=None, min_confidence=0.5)
    steered = photos.search("dog or cat", k=None, min_confidence=0.5, like=plain[-1])
    assert sorted(ids(steered)) == sorted(ids(plain)) and plain[-1].id in ids(steered[:-50])


def test_an_example_can_be_without_a_thing(photos, generated):
    example = photos.search("dog and cat")[0]
    hits = photos.search(like=example, without="cat")
    assert all(hit.metadata["dog"] and not hit.metadata["cat"] for hit in hits)


def test_a_whole_name_does_not_override_without(photos):
    hits = photos.search("dog sitter", without="cat", k=None, min_confidence=0.5)
    assert hits and not any(hit.metadata["cat"] for hit in hits)


def test_a_word_without_the_count_does_not_lift_a_photo_over_likelier_ones(tmp_path):
    model = calibrated_model()
    asked = scorer_of(model).reconstruct(["2 dogs"]).vectors
    rest = unit(random_vectors(3) @ (np.eye(asked.shape[1]) - np.linalg.pinv(asked) @ asked))
    near = np.array([[0.5], [0.17], [0.0]])  # chances of 100%, 1% and none
    vectors = near * unit(asked) + np.sqrt(1 - near**2) * rest
    with mmsearch.Collection(tmp_path, model=model) as photos:
        albums = [{}, {}, {"album": "dog sitter 2"}]
        photos.add_vectors(vectors, ids=["two", "one", "none"], metadata=albums)
        assert ids(photos.search("2 dogs", effort="fast")) == ["two", "one", "none"]


def test_a_plain_description_has_a_reading_only_if_it_finds_nothing(photos):
    assert photos.search("dog").reading is None
    assert (
        photos.search("a photo of zebras", min_confidence=0.5).reading == "Read as: shows “zebras”"
    )


def test_a_model_without_confidence_still_follows_the_logic(generated, tmp_path):
    _, rows, vectors = generated
    photos = mmsearch.Collection(tmp_path, model=cheap_model())
    photos.add_vectors(vectors, metadata=rows)
    for query, is_right in QUERIES.items():
        assert all(is_right(hit.metadata) for hit in photos.search(query, effort="fast")), query
