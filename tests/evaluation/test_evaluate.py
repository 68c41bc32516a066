from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mmsearch
from benchmarks.ranking.typed.library import build, unnamed
from mmsearch import MMSearchError, evaluate
from mmsearch.datasets.dataset import Dataset, with_images
from mmsearch.evaluation.pair_terms import normalise_over_retrieval_set
from mmsearch.evaluation.ranks import Queries, matrix_ranks
from mmsearch.evaluation.retrieval import query_ranks
from mmsearch.models.model import scorer_of
from mmsearch.ranking.rerank import Plan

TWO_PHOTOS = Dataset([Path("a"), Path("b")], list("wxyz"), np.array([0, 0, 1, 1]))
SCORES = np.array([[9, 1, 5, 2], [3, 8, 4, 7]])


def test_a_matrix_worked_by_hand():
    table = evaluate(SCORES, TWO_PHOTOS)  # sentences rank 1, 2, 2, 1; photos 1, 2
    assert table.columns.tolist() == ["R@1", "R@5", "R@10", "Med r", "Mean r"]
    assert table.loc["text_to_image"].tolist() == [50, 100, 100, 1.5, 1.5]
    assert table.loc["image_to_text"].tolist() == [50, 100, 100, 1.5, 1.5]
    assert evaluate(torch.tensor(SCORES).bfloat16(), TWO_PHOTOS).equals(table)


def test_numbers_come_in_any_container():
    tensor = torch.tensor(SCORES, dtype=torch.float32, requires_grad=True)
    frame = pd.DataFrame(SCORES).convert_dtypes()
    for matrix in (tensor, list(tensor), pd.Series(list(SCORES)), frame):
        assert evaluate(matrix, TWO_PHOTOS).equals(evaluate(SCORES, TWO_PHOTOS))


def test_recall_at_other_ranks_of_a_dataframe(sample_photos):
    images = [sample_photos[name] for name in ("cat", "cat", "rocket", "rocket")]
    frame = pd.DataFrame({"image": images, "caption": list("wxyz"), "split": list("abab")})
    for ks in ([2, 1], pd.Series([2, 1]), torch.tensor([2, 1])):
        table = evaluate(SCORES, frame, ks=ks)
        assert table.loc["text_to_image"].to_dict() == {
            "R@2": 100,
            "R@1": 50,
            "Med r": 1.5,
            "Mean r": 1.5,
        }
    assert evaluate(SCORES, frame, ks=3).columns[0] == "R@3"


def test_the_other_protocols_worked_by_hand():
    first = evaluate(SCORES, TWO_PHOTOS, protocol="first")  # [[9, 5], [3, 4]]
    assert first["R@1"].to_dict() == {"text_to_image": 50, "image_to_text": 100}
    joined = evaluate(SCORES, TWO_PHOTOS, protocol="concatenated")  # [[10, 7], [11, 11]]
    assert joined["R@1"].to_dict() == {"text_to_image": 50, "image_to_text": 50}


@pytest.mark.parametrize("value", [0.0, -np.inf])
def test_a_constant_matrix_ranks_last(value):
    assert evaluate(np.full((2, 4), value), TWO_PHOTOS)["Mean r"].tolist() == [2, 3]


def test_normalising_divides_by_the_sum_over_photos():
    normalised = normalise_over_retrieval_set(np.log([[0.1, 0.002], [0.3, 0.002]]))
    assert np.exp(normalised) == pytest.approx(np.array([[0.25, 0.5], [0.75, 0.5]]))


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (SCORES.T, {}, "Transpose it"),
        (SCORES[0], {}, r"not \[images, sentences\]"),
        (np.where(SCORES == 4, np.nan, SCORES), {}, r"NaN, first at \[1, 2\]"),
        ([[1, 2], [3]], {}, "matrix of numbers"),
        ("runs/bi-lstm", {}, "load_model"),
        (SCORES, {"terms": "T"}, "ranked as it is"),
        (SCORES, {"ks": [1, 0]}, "ks must be"),
        (SCORES, {"ks": []}, "ks must be"),
        (SCORES, {"protocol": "all"}, "protocol must be"),
    ],
)
def test_bad_matrices_and_options(matrix, options, message):
    with pytest.raises(MMSearchError, match=message):
        evaluate(matrix, TWO_PHOTOS, **options)


@pytest.fixture(scope="module")
def data(sample_photos):
    """Some sentences are vague or wrong, so that ranks differ."""
    sentences = ["a person", "a cat", "a red thing", "a tall tower", "an orange suit"]
    sentences += ["a flag", "something brown", "a spoon", "a garage", "a wheel"]
    return Dataset(list(sample_photos.values()), sentences, np.arange(10) % 5)


def ranks_in_search(photos, data, **options):
    """Each photo's id is its place in the data."""
    found = photos.search_many(data.sentences, k=None, pixels_only=True, **options)
    ids = ([int(hit.id) for hit in hits] for hits in found)
    return [1 + each.index(right) for each, right in zip(ids, data.image_index, strict=True)]


def test_ranks_are_those_of_a_search(model, data, tmp_path):
    with mmsearch.Collection(tmp_path / "photos", model=model) as photos:
        photos.add_images(data.images, ids=range(5))
        for options in ({"rerank": 3}, {"text_weight": 0.05}):
            rows = evaluate(model, data, per_query=True, **options)
            assert rows["rank"][:10].tolist() == ranks_in_search(photos, data, **options)


def test_real_captions_rank_as_in_a_search(model, data_folder, tmp_path, monkeypatch):
    data = with_images(mmsearch.load_dataset(data_folder / "coco", split="val"), np.arange(42))
    encoder = scorer_of(model).encoder
    vectors, regions = encoder.images_with_regions(data.images, cache=True)
    ranks = evaluate(model, data, per_query=True).query("direction == 'text_to_image'")["rank"]
    read = scorer_of(model).reconstruct  # the cache spares encoding every caption twice
    monkeypatch.setattr(scorer_of(model), "reconstruct", lambda texts: read(texts, cache=True))
    with build(tmp_path, vectors, regions, unnamed(len(vectors))) as photos:
        assert ranks.tolist() == ranks_in_search(photos, data)
    assert len(ranks) > 200 > (ranks > 1).sum() > 0


def test_a_row_for_each_query():
    rows = evaluate(SCORES, TWO_PHOTOS, per_query=True, baseline=np.zeros((2, 4)))
    assert rows.direction.tolist() == ["text_to_image"] * 4 + ["image_to_text"] * 2
    assert rows["query"].tolist() == list("wxyzab")
    assert rows["rank"].tolist() == [1, 2, 2, 1, 1, 2]
    assert rows.first_hit.tolist() == list("ababwx")
    assert rows.image.tolist() == list("aabbab")
    assert rows.baseline_rank.tolist() == [2, 2, 2, 2, 3, 3]
    joined = evaluate(SCORES, TWO_PHOTOS, per_query=True, protocol="concatenated")
    assert joined["query"].tolist() == ["w x", "y z", "a", "b"]


def test_a_gain_has_a_paired_interval():
    data = Dataset([Path(str(n)) for n in range(200)], [*map(str, range(200))], np.arange(200))
    noise = np.random.default_rng(0).normal(size=(200, 200))
    better, worse = noise + 3 * np.eye(200), noise + 2.8 * np.eye(200)
    row = evaluate(better, data, baseline=worse).loc["text_to_image"]
    assert row["R@1 gain"] == pytest.approx(row["R@1"] - evaluate(worse, data)["R@1"].iloc[0])
    assert 0 < row["R@1 gain low"] < row["R@1 gain"] < row["R@1 gain high"] < 15
    assert row["Mean r gain high"] < 0
    assert not evaluate(better, data, baseline=better).filter(like="gain").any(axis=None)


def test_a_text_weight_replaces_the_fitted_one(model, data):
    scores = model.score(data.images, data.sentences)
    for weight in (0, 0.05):
        expected = scores.total - scores.terms["text"] + weight * scores.text_score
        for rerank in ("all", 10):
            rows = evaluate(model, data, text_weight=weight, rerank=rerank, per_query=True)
            assert rows.equals(evaluate(expected, data, per_query=True))


@pytest.mark.parametrize(("terms", "field"), [("T+I", "total"), ("T", "text_score")])
def test_every_pair_and_a_full_rerank_agree_with_score(model, data, terms, field):
    expected = evaluate(getattr(model.score(data.images, data.sentences), field), data)
    for rerank in ("all", 10):
        assert evaluate(model, data, terms=terms, rerank=rerank).equals(expected)


def test_some_queries_rank_as_they_do_among_all(model, data):
    plan, some = Plan(scorer_of(model)), Queries(np.array([8, 3]), np.array([4]))
    every, chosen = query_ranks(plan, data), query_ranks(plan, data, queries=some)
    assert chosen.text_to_image.tolist() == every.text_to_image[[8, 3]].tolist()
    assert chosen.image_to_text.tolist() == every.image_to_text[[4]].tolist()
    assert matrix_ranks(SCORES, TWO_PHOTOS.image_index, Queries([1], [0])).text_to_image == [2]


@pytest.mark.parametrize(
    "options",
    [{}, {"rerank": 1}, {"rerank": "all"}, {"effort": "fast"}, {"terms": "cosine"}]
    + [{"terms": "T", "rerank": 2}, {"protocol": "concatenated"}, {"prior": "retrieval_set"}],
)
def test_repeated_photos_and_captions_tie_against_the_model(model, sample_photos, options):
    twins = Dataset([sample_photos["cat"]] * 3, ["a cat"] * 3, np.arange(3))
    assert evaluate(model, twins, **options)["Mean r"].tolist() == [3, 3]


def test_options_that_contradict_each_other(model, data):
    with pytest.raises(MMSearchError, match="score every pair"):
        evaluate(model, data, prior="retrieval_set", rerank=2)
    with pytest.raises(MMSearchError, match="has no effort='fast'"):
        evaluate(model, data, terms="T", effort="fast")
    with pytest.raises(MMSearchError, match="must come from mmsearch.load_dataset"):
        evaluate(model, "flickr8k")
