import json
import shutil

import numpy as np
import pytest
import torch

import mmsearch
from mmsearch.method import total
from mmsearch.models.checkpoint import SHIPPED
from mmsearch.models.confidence import cutoffs_of_format_1
from mmsearch.models.default.network import BACKWARD, FORWARD
from mmsearch.models.default.vocabulary import BOUNDARY, as_bare_phrase, split_words
from mmsearch.models.model import scorer_of
from mmsearch.models.scorer import Pairs

CAPTIONS = {
    "astronaut": "a smiling woman in an orange suit next to a flag",
    "cat": "a close up of a cat with green eyes",
    "coffee": "a cup of coffee on a red plate with a spoon",
    "motorcycle": "a red motorcycle parked in a garage",
}
FORMAT_1 = {
    "first": {"confidence": [0.6187, -0.6067, -0.4367, -2.4555]},
    "second": {
        "usual_score": [0] * 768 + [0.1],
        "confidence": [],
        "calibration": {
            "phrase": {
                "presence": [0.5254, 0, -2.5666, -0.6033, 2.5447, -0.5796, 7.4322],
                "photo": [0.578, -0.2948, 0, -0.4844, 4.0929],
            },
            "sentence": {
                "presence": [0.4967, -2.6184, -0.3068, 0, 0, 0, 0.9602],
                "photo": [0.6172, -0.3802, -0.8511, 0, 0.725],
            },
        },
    },
}
SENTENCES = list(CAPTIONS.values())


@pytest.fixture(scope="module")
def photos(sample_photos):
    return [sample_photos[name] for name in CAPTIONS]


@pytest.fixture(scope="module")
def vectors(model, photos):
    return model.encode_images(photos)


@pytest.fixture(scope="module")
def scorer(model):
    return scorer_of(model)


def test_every_term_alone_finds_the_right_photo(model, photos):
    scores = model.score(photos, SENTENCES)
    for term in (scores.total, scores.text_score, scores.visual_score, scores.log_likelihood):
        assert term.argmax(0).tolist() == [0, 1, 2, 3]
    assert (scores.log_likelihood < 0).all()
    assert (np.diag(scores.total) > np.diag(scores.visual_score)).any()
    assert scores.terms["region"].argmax(0).tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(sum(scores.terms.values()), scores.total, atol=1e-6)
    hubness = scores.terms["photo_hubness"] + scores.terms["sentence_hubness"]
    np.testing.assert_allclose(scores.terms["visual"] + hubness, scores.visual_score, atol=1e-6)


def test_each_direction_works_without_the_other(scorer, vectors):
    pairs = Pairs.every(vectors, SENTENCES)
    forward, backward, both = (
        scorer.likelihoods(pairs, way).text_score.reshape(4, 4)
        for way in ("forward", "backward", "both")
    )
    assert forward.argmax(0).tolist() == backward.argmax(0).tolist() == [0, 1, 2, 3]
    assert not np.allclose(forward, backward, atol=0.1)
    np.testing.assert_allclose(both, (forward + backward) / 2, atol=1e-4)


def test_the_fast_likelihood_equals_a_word_by_word_full_softmax(scorer, vectors):
    network, words = scorer.network, scorer.vocabulary.encode(SENTENCES[2])
    for name, way, read in [("forward", FORWARD, words), ("backward", BACKWARD, words[::-1])]:
        photo = network.see(torch.tensor(vectors[2:3], device=scorer.encoder.device))
        hidden = cell = photo.new_zeros(1, network.shape.text)
        summed = 0
        for before, word in zip([BOUNDARY, *read], [*read, BOUNDARY], strict=True):
            before = torch.tensor([before], device=photo.device)
            scores, hidden, cell = network.step(before, photo, hidden, cell, way)
            assert scores.exp().sum().item() == pytest.approx(1, abs=1e-4)
            summed += scores[0, word].item()
        fast = scorer.likelihoods(Pairs.every(vectors[2:3], SENTENCES[2:3]), name)
        assert fast.log_likelihood[0] == pytest.approx(summed, abs=1e-2)


@pytest.mark.parametrize("count", [1, 5, 300])
def test_t_depends_on_the_pair_alone(scorer, vectors, count):
    every = scorer.likelihoods(Pairs.every(vectors, SENTENCES))
    photo, sentence = np.random.default_rng(count).integers(4, size=(2, count))
    some = scorer.likelihoods(Pairs(vectors, SENTENCES, photo, sentence))
    np.testing.assert_allclose(some.text_score, every.text_score[4 * photo + sentence], atol=1e-2)
    np.testing.assert_allclose(some.weight, every.weight[4 * photo + sentence], atol=1e-6)


def test_word_gains_point_at_the_subject(scorer, vectors):
    gains = scorer.word_gains(vectors[1], "there is a cat in the picture")
    assert gains.words[gains.forward.argmax()] == gains.words[gains.backward.argmax()] == "cat"


@pytest.mark.parametrize("sentence", ["cat", "eine Katze mit grünen Augen", "猫", "🐱", "?!"])
def test_t_has_no_weight_where_it_knows_nothing(model, photos, sentence):
    scores = model.score(photos[1:3], sentence)
    assert np.isfinite(scores.text_score).all()
    np.testing.assert_array_equal(scores.total, scores.visual_score + scores.terms["region"])
    assert sentence == "?!" or scores.total[0, 0] > scores.total[1, 0]


def test_t_has_no_weight_for_known_words_in_a_strange_wording(scorer, vectors):
    sentences = ["a cat is sitting on a table", "table on is a sitting a cat of"]
    usual, strange = scorer.likelihoods(Pairs.every(vectors[1:2], sentences)).weight
    assert usual > scorer.fusion.text_weight / 2
    assert strange == 0


def test_t_has_no_weight_for_a_photo_unlike_any_that_it_learnt_from(scorer):
    unlike = np.random.default_rng(0).normal(size=(3, scorer.encoder.dimension)).astype(np.float32)
    unlike /= np.linalg.norm(unlike, axis=1, keepdims=True)
    assert not scorer.likelihoods(Pairs.every(unlike, ["a cat is sitting on a table"])).weight.any()


def test_a_sentence_scores_the_same_however_it_is_typed(model):
    typed = ["a café at night", "  A Cafe\u0301 at\tnight. ", "\ufeffa café at night ."]
    vectors = model.reconstruct(typed)
    assert (vectors @ vectors[0]).min() > 0.9999


@pytest.mark.parametrize("direction", ["both", "forward", "backward"])
def test_captions_name_the_subject_without_loops(model, photos, direction):
    captions = model.caption(photos[1:], direction=direction, beam_size=2)
    for caption, subject in zip(captions, ["cat", "coffee", "motorcycle"], strict=True):
        words = split_words(caption)
        assert subject in words
        assert "<" not in caption
        assert len(set(zip(words, words[1:], strict=False))) == len(words) - 1


def test_one_item_keeps_its_axis_and_none_gives_none(model, photos):
    assert model.encode_images(photos[0].read_bytes()).shape == (1, 768)
    assert model.reconstruct("a dog").shape == (1, 768)
    assert model.reconstruct([]).shape == (0, 768)
    assert model.score([], "a dog").total.shape == (0, 1)
    assert model.caption([]) == []


@pytest.mark.parametrize("has_regions", [True, False])
def test_confidence_tells_present_from_absent(scorer, photos, has_regions):
    vectors, regions = scorer.encoder.images_with_regions(photos)
    read = scorer.reconstruct(
        ["a cat", "a giraffe", "people", "an animal", "a motorcycle in a garage"]
    )
    scores = total(scorer.visual_terms(vectors, regions if has_regions else None, read))
    chances = [each.of(scores[:, n], has_regions) for n, each in enumerate(read.confidences)]
    assert [np.flatnonzero(each > 0.5).tolist() for each in chances] == [[1], [], [0], [1], [3]]


def test_a_general_thing_needs_a_lower_score_than_a_particular_one(scorer):
    read = scorer.reconstruct(["man", "street", "penguin", "typewriter"])
    cutoffs = [-each.intercept / each.slope for each in read.confidences] - read.bias
    assert max(cutoffs[:2]) < min(cutoffs[2:])


@pytest.mark.parametrize("fusion", FORMAT_1.values(), ids=FORMAT_1)
def test_a_released_checkpoint_ranks_and_gives_confidence(model, vectors, tmp_path, fusion):
    folder = shutil.copytree(SHIPPED, tmp_path / "released")
    config = json.loads((folder / "config.json").read_text()) | {"format": 1}
    for name in ("phrase_center", "phrase_bias", "cutoffs"):
        del config["fusion"][name]
    config["fusion"] |= fusion
    (folder / "config.json").write_text(json.dumps(config))
    released = mmsearch.load_model(folder)
    assert released.id != model.id
    photos = mmsearch.Collection(tmp_path / "index", model=released)
    photos.add_vectors(vectors, ids=range(4))
    for query in ("a cat", "a close up of a cat with green eyes"):
        assert [hit.id for hit in photos.search(query, min_confidence=0.5)] == ["1"]


def test_the_first_release_keeps_its_confidence_in_a_library_of_a_thousand():
    weights = FORMAT_1["first"]["confidence"]
    cutoff = cutoffs_of_format_1({"confidence": weights})["phrase"]
    expected = np.dot([100 * 0.1, np.log(2), np.log(1000), 1], weights)
    assert cutoff.slope * (0.1 - cutoff.of(np.zeros(3), 2)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.reconstruct("  "), "empty"),
        (lambda model: model.reconstruct([None]), "must be a str"),
        (lambda model: model.reconstruct("a" * 20_000), "limit"),
        (lambda model: model.encode_images("no/such.jpg"), "such.jpg"),
        (lambda model: model.caption([], beam_size=0), "beam_size"),
        (lambda model: model.caption([], direction="up"), "direction"),
        (lambda model: mmsearch.load_model("no/such/folder"), "no checkpoint"),
        (lambda model: mmsearch.load_model("bi-lstm"), "mmsearch train bi-lstm"),
    ],
)
def test_bad_input_names_its_cause(model, call, message):
    with pytest.raises(mmsearch.MMSearchError, match=message):
        call(model)


def test_a_copied_checkpoint_is_the_same_model_and_a_changed_one_is_not(model, tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "copy")
    assert sum(file.stat().st_size for file in folder.iterdir()) < 25e6
    assert mmsearch.load_model(folder) is model
    config = json.loads((folder / "config.json").read_text())

    def load_with(**changes):
        (folder / "config.json").write_text(json.dumps(config | changes))
        return mmsearch.load_model(folder)

    assert load_with(fusion=config["fusion"] | {"text_weight": 0}).id != model.id
    for changes, message in [
        ({"format": 99}, "newer"),
        ({"encoder_identity": "other"}, "trained on the encoder"),
        ({"network": {"words": 3}}, "do not fit"),
    ]:
        with pytest.raises(mmsearch.MMSearchError, match=message):
            load_with(**changes)
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(mmsearch.MMSearchError, match="not a whole checkpoint"):
        load_with()


def test_only_whole_sentences_are_corrected(model, scorer):
    queries = ["a cat", "a cat on a sofa", "fire hydrant"]
    plain = scorer.encoder.encode_sentences(["cat", *queries[1:]]) - scorer.fusion.phrase_center
    cosines = (model.reconstruct(queries) * plain).sum(1) / np.linalg.norm(plain, axis=1)
    assert np.isclose(cosines, 1, atol=5e-3).tolist() == [True, False, True]


def test_a_bare_word_does_not_outscore_a_true_sentence(model, sample_photos):
    sentences = ["a tabby cat with green eyes, seen from very near", "cat", "cats"]
    sentences += ["a cup of espresso on a red saucer, with a spoon", "coffee", "a cup"]
    scores = model.score([sample_photos["cat"], sample_photos["coffee"]], sentences)
    assert scores.visual_score.argmax(1).tolist() == [0, 3]


def test_a_thing_is_one_vector_with_any_article_or_number():
    typed = ["puppy", "A puppy.", "the puppies", "two puppies", "glasses", "a puppy in a box"]
    assert [*map(as_bare_phrase, typed)] == ["puppy"] * 3 + typed[3:]
