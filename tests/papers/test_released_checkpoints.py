"""Tiny checkpoints that release 0.1 trained, with the scores that it gave. Never edit them."""

from pathlib import Path

import numpy as np
import pytest

import mmsearch
from mmsearch.models.model import scorer_of
from mmsearch.models.scorer import Pairs

LIKELIHOODS_AND_VISUAL_SCORES = {
    "bi-f-lstm": [-13.0782, -11.4246, -13.3609, -11.6353, -46.8283, -48.5987, -51.3535, -45.7935],
    "visual-memory": [-12.8051, -11.6908, -12.982, -11.6421, -7.006, -6.2619, -4.3683, -4.696],
}


@pytest.mark.parametrize(("recipe", "expected"), LIKELIHOODS_AND_VISUAL_SCORES.items())
def test_a_released_checkpoint_gives_the_same_scores(recipe, expected):
    scorer = scorer_of(mmsearch.load_model(Path(__file__).with_name("release_0_1") / recipe))
    vectors = np.cos(np.outer([1, 2], np.arange(768))).astype(np.float32) / 20
    sentences = ["a cat at night", "some orange coffee"]
    likelihoods = scorer.likelihoods(Pairs.every(vectors, sentences)).log_likelihood
    visual = scorer.visual_scores(vectors, scorer.reconstruct(sentences))
    assert [*likelihoods, *visual.flat] == pytest.approx(expected, abs=1e-3)
