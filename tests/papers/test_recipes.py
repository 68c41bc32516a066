"""Trained paper models, through the public calls."""

import numpy as np
import pytest
import torch

import mmsearch
from mmsearch.datasets.dataset import Dataset
from mmsearch.models.model import scorer_of
from mmsearch.models.scorer import Pairs
from mmsearch.papers import scorer as paper_scorer
from mmsearch.papers.networks.vocabulary import Steps
from mmsearch.papers.recipes import RECIPES

SEEING = [recipe for recipe in RECIPES if recipe != "rnn"]


@pytest.mark.parametrize("recipe", SEEING)
def test_each_recipe_memorises_a_few_pairs(trained, recipe, images, captions):
    model = trained(recipe)
    assert model.caption(images, beam_size=2) == captions
    scores = model.score(images, captions)
    for matrix in (scores.total, scores.text_score, scores.visual_score):
        assert matrix.argmax(0).tolist() == [0, 1, 2, 3]


def test_the_language_model_memorises_sentences_and_ignores_the_photo(trained, images, captions):
    scores = trained("rnn").score(images, captions)
    assert np.exp(scores.log_likelihood) == pytest.approx(0.25, abs=0.1)
    assert not scores.text_score.any()


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_checkpoint_serves_a_collection(trained, recipe, images, captions, tmp_path):
    model = trained(recipe)
    with mmsearch.Collection(tmp_path / "photos", model=model) as photos:
        photos.add(images)
        photos.add_sentences(captions)
        hit = photos.search(captions[1])[0]
        assert photos.search_sentences(images[2])[0].text == captions[2]
    assert hit.path.name == images[1].name
    assert hit.score == pytest.approx(model.score(images[1], captions[1]).total.item(), abs=0.5)


def test_each_direction_works_alone_and_both_is_their_mean(trained, images, captions):
    model, each = trained("bi-lstm"), []
    for direction in ("forward", "backward"):
        assert model.caption(images, direction=direction) == captions
        each.append(model.score(images, captions, direction=direction).log_likelihood)
    assert model.score(images, captions).log_likelihood == pytest.approx(np.mean(each, 0), abs=1e-4)
    with pytest.raises(mmsearch.MMSearchError, match="does not read backward"):
        trained("rnn-if").caption(images, direction="backward")


@pytest.mark.parametrize("recipe", ["bi-f-lstm", "visual-memory"])
def test_a_score_depends_on_its_pair_alone(trained, recipe, images, captions, monkeypatch):
    scorer = scorer_of(trained(recipe))
    vectors, sentences = scorer.encoder.cached_images(images), [*captions, "🙂", "ein Hund " * 80]
    photo, sentence = np.random.default_rng(0).integers([4, 6], size=(300, 2)).T
    pairs = Pairs(vectors, sentences, photo, sentence)
    alone = [scorer.likelihoods(Pairs.every(vectors, [each])).text_score for each in sentences]
    expected = np.array(alone)[sentence, photo]
    monkeypatch.setattr(paper_scorer, "TILE_PHOTOS", 2)
    few = Pairs(vectors, sentences, photo[:20], sentence[:20])  # no whole matrix: another path
    assert scorer.likelihoods(few).text_score == pytest.approx(expected[:20], abs=2e-3)
    assert scorer.likelihoods(pairs).text_score == pytest.approx(expected, abs=2e-3)
    monkeypatch.setattr(paper_scorer, "HALF_PRECISION_FROM", 1)
    short = sentence < 5
    assert scorer.likelihoods(pairs).text_score[short] == pytest.approx(expected[short], abs=0.3)


def test_i_is_the_reconstruction_error_averaged_over_the_steps(trained, images, captions):
    scorer = scorer_of(trained("visual-memory"))
    vectors, network = scorer.encoder.cached_images(images), scorer.network
    steps = Steps.of([scorer.vocabulary.encode(captions[0])], scorer.encoder.device)
    with torch.no_grad():
        recalled = network.reconstruction(network.u(steps.words, steps.sizes))
        v = scorer.standardise(vectors)
        gains = v.square().sum(-1) - (v - recalled).square().sum(-1).mean(0)
    visual = scorer.visual_scores(vectors, scorer.reconstruct(captions[:1]))[:, 0]
    assert visual.tolist() == pytest.approx((gains / 2).tolist(), abs=0.01)


def test_sampling_draws_a_training_length_and_ignores_the_batch(trained, images, captions):
    scorer = scorer_of(trained("visual-memory"))
    vectors = scorer.encoder.cached_images(images)
    written = scorer.caption(vectors, beam_size=None, direction="both")
    assert scorer.caption(vectors[2:3], beam_size=None, direction="both") == written[2:3]
    for caption, truth in zip(written, captions, strict=True):
        assert len(caption.split()) in (4, 5, 6)
        assert len(set(caption.split()) & set(truth.split())) >= 3


def test_word_gains_find_the_word_that_the_photo_explains(trained, images):
    scorer = scorer_of(trained("bi-lstm"))
    gains = scorer.word_gains(scorer.encoder.cached_images(images)[1], "a cat with green eyes")
    assert gains.words[gains.forward.argmax()] == "cat"
    assert gains.words[gains.backward.argmax()] == "eyes"


def test_evaluation_of_a_trained_model(trained, images, captions):
    model, data = trained("visual-memory"), Dataset(images, captions, np.arange(4))
    assert mmsearch.evaluate(model, data, prior="retrieval_set")["R@1"].tolist() == [100, 100]
    assert mmsearch.evaluate(trained("rnn"), data, terms="T")["Mean r"].tolist() == [4, 4]
    with pytest.raises(mmsearch.MMSearchError, match="needs an encoder of text"):
        mmsearch.evaluate(model, data, terms="cosine")


def test_no_weights_ship_for_a_paper_recipe():
    with pytest.raises(mmsearch.MMSearchError, match="mmsearch train bi-lstm"):
        mmsearch.load_model("bi-lstm")
