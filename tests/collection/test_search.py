import io
import json
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from benchmarks.cheap_model import cheap_model, picture, random_vectors, write_photo
from mmsearch.errors import InputError
from mmsearch.models.confidence import Confidence
from mmsearch.models.model import scorer_of
from tests.collection.looking import counts, everything, ids

COUNT = 400


def fields_of(number):
    taken = f"2024-{number % 12 + 1:02}-{number % 28 + 1:02}T23:59:59"
    return {"product": number % 7, "rating": number % 6, "taken": taken, "price": number / 4 - 20}


@pytest.fixture
def filled(photos):
    metadata = [fields_of(number) for number in range(COUNT)]
    photos.add_vectors(random_vectors(COUNT), ids=range(COUNT), metadata=metadata)
    return photos


def test_hits_have_the_models_own_scores(photos, cheap):
    images = [picture(seed) for seed in range(30)]
    photos.add_images(images, ids=range(30))
    scores = cheap.score(images, "a dog")
    by_visual = np.argsort(-scores.visual_score[:, 0])
    fast, hits = photos.search("a dog", k=99, effort="fast"), photos.search("a dog", k=99)
    assert ids(fast) == list(map(str, by_visual))
    assert all(hit.text_score is None and hit.score == hit.visual_score for hit in fast)
    assert set(ids(hits[:8])) == set(ids(fast[:8])) and hits[8:] == fast[8:]
    hits = photos.search("a dog", k=30, rerank="all")
    assert ids(hits) == list(map(str, np.argsort(-scores.total[:, 0])))
    for hit in hits:
        wanted = [each[int(hit.id), 0] for each in (scores.total, scores.text_score)]
        assert [hit.score, hit.text_score] == pytest.approx(wanted, abs=1e-5)
        assert list(hit.terms) == ["visual", "text"]
        assert sum(hit.terms.values()) == pytest.approx(hit.score, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"group_by": "price"}, {"where": {"product": [1, 2, 3]}}])
def test_pages_have_no_gaps_or_repeats(filled, options):
    filled.update({"keywords": ["dog"]}, ids=range(0, COUNT, 3))
    whole = filled.search("a dog", k=1000, **options)
    pages = [filled.search("a dog", k=45, offset=start, **options) for start in range(0, 450, 45)]
    assert [hit.id for page in pages for hit in page] == ids(whole)
    assert len(set(ids(whole))) == (171 if "where" in options else COUNT)
    assert ids(filled.search("a dog", k=1, offset=2, **options)) == ids(whole[2:3])


def test_search_many_equals_search(filled):
    queries, options = ["a dog", "🐕 ein Hund", "a dog"], {"k": 12, "where": {"rating": {">": 2}}}
    many = filled.search_many(queries, **options)
    assert list(map(ids, many)) == [ids(filled.search(each, **options)) for each in queries]
    assert filled.search_many([]) == [] and len(filled.search_many("a dog")) == 1


def test_min_confidence_pages_and_no_filter_moves_a_confidence(filled, cheap):
    scorer, confidence = scorer_of(cheap), Confidence(60, -6)
    plain = scorer.reconstruct
    scorer.reconstruct = lambda texts: replace(plain(texts), confidences=[confidence] * len(texts))
    every = filled.search("a dog", k=COUNT)
    sure = [hit for hit in every if hit.confidence >= 0.5]
    pages = [filled.search("a dog", k=7, offset=n, min_confidence=0.5) for n in range(0, 70, 7)]
    assert 8 < len(sure) < 70 and [hit.id for page in pages for hit in page] == ids(sure)
    before = {hit.id: hit.confidence for hit in every}
    assert all(hit.confidence == before[hit.id] for hit in filled.search("a dog", taken="2024-03"))
    assert ids(filled.search("a dog", k=None, min_confidence=0.5)) == ids(sure)
    grouped = filled.search("a dog", k=None, min_confidence=0.5, group_by="price")
    assert ids(grouped) == ids(sure)
    cats = {hit.id: hit.confidence for hit in filled.search("a cat", k=None)}
    for hit in filled.search("a dog", without="a cat", k=None):
        assert hit.confidence == pytest.approx(before[hit.id] * (1 - cats[hit.id]), abs=1e-4)
    assert filled.search(like="0")[0].confidence is None


def test_search_by_image_ranks_by_cosine(filled):
    vectors = random_vectors(COUNT)
    hits = filled.search(like="7", k=5)
    assert [hit.score for hit in hits] == pytest.approx(np.sort(vectors @ vectors[7])[:-6:-1])
    assert filled.search(like=hits[0], k=5) == filled.search(like=7, k=5) == hits


def test_several_examples_pull_and_push(filled):
    vectors = random_vectors(COUNT)
    both = filled.search(like=[7, filled.get("8")[0]], k=None)
    mean = (vectors[7] + vectors[8]) / np.linalg.norm(vectors[7] + vectors[8])
    assert [hit.score for hit in both] == pytest.approx(np.sort(vectors @ mean)[::-1], abs=1e-5)
    for query in (None, "a dog"):
        bad = [hit for hit in filled.search(query, like=[7, 8]) if hit.id not in "78"][:2]
        steered = filled.search(query, like=[7, 8], unlike=bad)
        assert set(ids(steered)).isdisjoint(ids(bad))
        assert all(hit.score == pytest.approx(sum(hit.terms.values()), abs=1e-6) for hit in steered)
    assert filled.search("a dog", like=[], unlike=[]) == filled.search("a dog")


def test_sort_reorders_the_best_k_or_all(filled):
    filled.update({"price": None}, ids=filled.search("a dog")[0])
    best, dearest = filled.search("a dog"), filled.search("a dog", sort="-price")
    assert list(dearest) == [*sorted(best[1:], key=lambda hit: -hit.metadata["price"]), best[0]]
    every = filled.search("a dog", k=None, sort="price")
    assert ids(every) == [*(str(n) for n in range(COUNT) if str(n) != best[0].id), best[0].id]
    assert filled.search("a dog", k=None, sort="price", offset=390) == every[390:]


@pytest.mark.parametrize("k", [3, 40])
def test_a_photo_removed_during_a_search_is_replaced(filled, reopen, cheap, k):
    scorer, writer = scorer_of(cheap), reopen()
    likelihoods = scorer.likelihoods

    def remove_the_best(*arguments):  # the rerank runs between the shortlist and the page
        writer.remove(ids=writer.search("a dog", k=2, effort="fast"))
        return likelihoods(*arguments)

    scorer.likelihoods = remove_the_best
    assert len(set(ids(filled.search("a dog", k=k)))) == k


@pytest.mark.parametrize("writes", [1, 9])
def test_a_write_during_a_search_never_breaks_its_filter(filled, reopen, cheap, writes):
    scorer, writer, hidden = scorer_of(cheap), reopen(), []
    likelihoods, rated = scorer.likelihoods, {"rating": {">": 0}}

    def hide_the_best(*arguments):
        if len(hidden) < writes:
            hidden.append(writer.search("a dog", k=1, effort="fast", where=rated)[0].id)
            writer.update({"rating": 0}, ids=hidden)
        return likelihoods(*arguments)

    scorer.likelihoods = hide_the_best
    hits = filled.search("a dog", where=rated)
    assert len(hits) == 10 and all(hit.metadata["rating"] for hit in hits)
    assert hidden and set(hidden).isdisjoint(ids(hits))


def test_a_hit_becomes_json(photos, library):
    photos.add(library)
    hit = photos.search("june")[0]
    plain = json.loads(json.dumps(hit.to_dict()))
    assert (plain["path"], plain["matched"]) == (str(hit.path), {"folder": "june"})
    assert plain["terms"] == hit.terms and hit in {hit}


def test_filters_return_all_that_match(filled):
    def check(passes, **options):
        wanted = {str(number) for number in range(COUNT) if passes(fields_of(number))}
        assert set(ids(everything(filled, **options))) == wanted

    check(lambda f: f["product"] == 3, where={"product": 3.0})
    check(
        lambda f: f["product"] in (1, 2) and f["rating"] >= 4,
        where={"product": [1, 2], "rating": {">=": 4}},
    )
    check(lambda f: -1.5 < f["price"] <= 2, where={"price": {">": -1.5, "<=": 2}})
    check(lambda f: f["price"] < -19, where={"price": {"<": np.float32(-19)}})
    check(lambda f: f["rating"] != 0, where={"rating": {"!=": 0}})
    check(lambda f: "2024-06" < f["taken"] < "2024-09", taken=("2024-06", "2024-08"))
    check(lambda f: f["taken"] < "2024-02-03", taken=(None, date(2024, 2, 2)))
    check(lambda f: f["taken"] > "2024-12", taken=(datetime(2024, 12, 1), None))
    check(lambda f: f["taken"][:7] == "2024-03", taken="2024-03")
    check(lambda f: True, taken=2024, where={"album": None})
    for nothing in ({"product": "3"}, {"product": []}, {"rating": True}):
        check(lambda f: False, where=nothing)
    with pytest.raises(InputError, match="product"):
        everything(filled, where={"product": {">": ""}})


def test_any_text_or_number_is_matched_exactly(photos):
    values = ["100%", "100x", "a_b", "aXb", "O'Neil\"; --", "Rome", "rome", "\0\udce9", "", True, 1]
    values += ["x" * 5000, "x" * 5001, 2**60, 2**60 + 1, -(2**60) - 1]
    name = "a.b\"c'$[0]"
    photos.add_vectors(random_vectors(16), ids=range(16), metadata=[{name: v} for v in values])
    for number, value in enumerate(values):
        [hit] = photos.search("anything", where={name: value})
        assert (hit.id, hit.metadata) == (str(number), {name: value})
    assert ids(photos.search("anything", where={name: {">": 2**60}})) == ["14"]


def test_a_folder_is_a_folder_and_not_a_pattern(photos, tmp_path):
    names = ["a_b", "aXb", "a_b2", "a%", "a_b/inner"]
    for seed, name in enumerate(names):
        write_photo(tmp_path / "Trips" / name / "x.png", seed)
    photos.add(tmp_path / "Trips")
    for folder, count in {"a_b": 2, "a%": 1, "a_b/inner/": 1, "a": 0, "Trips": 5, ".": 5}.items():
        assert len(everything(photos, folder=folder)) == count
    assert len(everything(photos, folder=[tmp_path / "Trips/aXb", "a%"])) == 2
    assert len(everything(photos, folder=tmp_path)) == 5


def test_group_by_gives_the_best_of_each_value(filled):
    filled.update({"product": None}, ids=[1, 2])
    filled.update({"product": "rare"}, ids=filled.search("a dog", k=COUNT)[-1])
    best = {}
    for hit in filled.search("a dog", k=COUNT):
        best.setdefault(hit.metadata.get("product", hit.id), hit.id)
    assert ids(filled.search("a dog", k=20, group_by="product")) == list(best.values())
    with pytest.warns(UserWarning, match="Did you mean 'product'"):
        filled.search("a dog", group_by="prodcut")


def test_update_merges_and_overrides(photos, library):
    photos.add(library)
    assert (
        photos.update({"album": "Rome", "width": 1, "tags": ("a", "b")}, paths=library / "2019")
        == 2
    )
    assert len(everything(photos, where={"album": "Rome", "width": 1, "tags": "b"})) == 2
    photos.update({"width": None}, ids=everything(photos))
    hit = everything(photos, where={"album": "Rome", "width": 16})[0]
    assert hit.metadata == {"width": 16, "height": 16, "album": "Rome", "tags": ["a", "b"]}


def test_an_id_replaces_and_keeps_metadata_unless_given(photos):
    photos.add_images([picture(0), picture(1)], ids=["a", "b"], metadata={"colour": "red"})
    assert counts(photos.add_images(picture(2), ids="a")) == {"updated": 1}
    photos.add_images(picture(3), ids="b", metadata={"size": 3})
    a, b = (photos.search(image=picture(seed), k=1)[0] for seed in (2, 3))
    assert (a.id, a.path, a.metadata["colour"], b.id) == ("a", None, "red", "b")
    assert "colour" not in b.metadata and len(photos) == 2
    assert photos.remove(ids=["a", "never"]) == 1 and ids(everything(photos)) == ["b"]


def test_generated_ids_are_apart_from_users_ids(photos, library):
    photos.add(library)
    assert counts(photos.add_vectors(random_vectors(30), ids=range(30))) == {"added": 30}
    generated = photos.add_vectors(random_vectors(2, seed=1)).ids
    assert len(set(ids(everything(photos)))) == 38 and photos.remove(ids=generated) == 2


def test_a_bad_upload_shifts_no_other(photos):
    stream = io.BytesIO()
    picture(1).save(stream, "PNG")
    uploads = iter([picture(0), b"junk", stream, None, stream.getvalue()])
    report = photos.add_images(uploads, ids=list("abcde"), metadata=[{"n": n} for n in range(5)])
    assert report.ids == ["a", None, "c", None, "e"]
    assert [name for name, _ in report.skipped] == ["b", "d"]
    assert [hit.metadata["n"] for hit in photos.search(image=picture(1))] == [2, 4, 0]


def test_tables_in_and_out(photos):
    table = pd.DataFrame({"score": [1.5, None], "taken": pd.to_datetime(["2020-02-02", None])})
    photos.add_vectors(3 * random_vectors(2).astype(float), ids=table.index, metadata=table)
    hits = photos.search(like="0")
    assert [hit.metadata for hit in hits] == [{"score": 1.5, "taken": "2020-02-02T00:00:00"}, {}]
    assert hits.to_pandas().loc[0, ["score", "metadata.score"]].tolist() == pytest.approx([1, 1.5])
    assert photos.to_pandas()["id"].tolist() == ["0", "1"]
    assert "score" in hits[:0].to_pandas()


def test_sentences(reopen, cheap):
    photos, texts = reopen(), [f"sentence {number}" for number in range(30)]
    assert photos.add_sentences(texts + texts[:3]) == 30 and photos.add_sentences(texts[0]) == 0
    assert photos.remove_sentences([texts.pop(), "never added"]) == 1
    retrained = cheap_model(version=2)
    for model in (cheap, retrained):
        scores = model.score(picture(0), texts).total[0]
        hits = reopen(model=model).search_sentences(picture(0), k=99, rerank="all")
        assert [hit.text for hit in hits] == [texts[place] for place in np.argsort(-scores)]
        assert [hit.score for hit in hits] == pytest.approx(np.sort(scores)[::-1], abs=1e-5)
    scorer_of(retrained).reconstructed = 0
    assert len(reopen(model=retrained).search_sentences(picture(0), k=3, offset=27)) == 2
    assert scorer_of(retrained).reconstructed == 0
    assert photos.search("anything") == []


def test_duplicates(photos):
    vectors = random_vectors(50)
    near = vectors[1] + 0.1 * random_vectors(1, seed=1)
    photos.add_vectors(np.vstack([vectors, near, *[vectors[0]] * 20]), ids=range(71))
    exact, close = ["0", *map(str, range(51, 71))], ["1", "50"]
    assert list(map(ids, photos.duplicates())) == [exact, close]
    assert list(map(ids, photos.duplicates(similarity=1))) == [exact]
