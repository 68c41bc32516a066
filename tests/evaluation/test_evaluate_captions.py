import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmsearch import MMSearchError, evaluate_captions
from mmsearch.datasets.dataset import Dataset
from mmsearch.evaluation.caption_metrics import _stanford_tokens, cider, plain_tokens

SENTENCES = ["A dog runs on the grass.", "A dog runs on the sand.", "Two men ride red bikes!"]
SENTENCES += ["Two men ride red horses"]
DATA = Dataset([Path("a"), Path("b")], SENTENCES, np.array([0, 0, 1, 1]))
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.warns(UserWarning, match="Install a Java runtime"):
        yield


def test_without_java_the_other_metrics_are_as_worked_by_hand(no_java):
    captions = ["a dog runs on the grass", "two cats ride red"]
    scores = evaluate_captions(captions, DATA, training=DATA, human=True)
    assert "METEOR" not in scores
    assert scores["BLEU-1"] == pytest.approx(100 * 9 / 10 * math.exp(1 - 11 / 10))
    assert scores["novel"] == 50
    assert scores["human BLEU-1"] == pytest.approx(100 * 9 / 11)
    assert scores["CIDEr"] == pytest.approx(cider(captions, [SENTENCES[:2], SENTENCES[2:]]))


@needs_java
def test_true_captions_score_full_marks(capfd):
    scores = evaluate_captions(["a dog\nruns ||| on the grass", "two men ride red bikes"], DATA)
    assert scores[["BLEU-4", "METEOR"]].tolist() == pytest.approx([100, 100])
    assert capfd.readouterr() == ("", "")


@needs_java
def test_the_plain_tokeniser_agrees_with_stanfords():
    sentences = ["A man's T-shirt, torn.", "", 'They don\'t "stop"\u2028here!', "Café: open"]
    assert list(map(plain_tokens, sentences)) == _stanford_tokens(sentences)


def test_a_models_perplexity_is_per_word(model, sample_photos, no_java):
    data = Dataset([sample_photos["cat"]], ["a cat with green eyes"], np.array([0]))
    log_likelihood = model.score(data.images, data.sentences).log_likelihood.item()
    expected = math.exp(-log_likelihood / 6)
    assert evaluate_captions(model, data)["perplexity"] == pytest.approx(expected, rel=0.02)


def test_one_caption_an_image_is_required():
    with pytest.raises(MMSearchError, match="each of the 2 images"):
        evaluate_captions(SENTENCES, DATA)
