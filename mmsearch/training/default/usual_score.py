"""Predicting, from a phrase's vector, the visual score of the photos that show the thing.

"Man" and "beach" score about half of what "zebra" does where they are right, so that one cutoff
cannot serve them all.
"""

import zlib

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.default.phrases import as_bare_phrase
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.training.default.things import is_findable, presence

RIDGE, FOLDS = 2.0, 10
ENOUGH_PHOTOS = 5  # a thing weighs by its photos, up to so many


def fit_usual_score(
    scorer: DefaultScorer, validation: list[Dataset], things: list[str]
) -> tuple[list[float], np.ndarray]:
    """The weights, bias last, and each thing's prediction by a fit that never saw its noun."""
    read = scorer.reconstruct([*map(as_bare_phrase, things)], cache=True)
    photos = np.vstack([scorer.encoder.cached_images(data.images) for data in validation])
    scores = scorer.visual_scores(photos, read).T
    labels = zip(*(presence(data, things) for data in validation), strict=True)
    shows, may_show = (np.vstack(each).T for each in labels)
    usual = (scores * shows).sum(1) / np.maximum(shows.sum(1), 1)
    findable = [*map(is_findable, scores, shows, may_show)]
    worth = np.minimum(shows.sum(1), ENOUGH_PHOTOS) * findable
    inputs = np.c_[read.vectors, np.ones(len(things))]
    folds = np.array([zlib.adler32(thing.split()[-1].encode()) % FOLDS for thing in things])
    unseen = np.zeros(len(things))
    for fold in np.unique(folds):
        unseen[folds == fold] = inputs[folds == fold] @ _ridge(
            inputs, usual, worth * (folds != fold)
        )
    return np.round(_ridge(inputs, usual, worth), 6).tolist(), unseen


def _ridge(inputs: np.ndarray, targets: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """It shrinks towards the mean target."""
    mean, weighted = worth @ targets / max(worth.sum(), 1), inputs.T * worth
    penalty = RIDGE * np.eye(inputs.shape[1])
    weights = np.linalg.solve(weighted @ inputs + penalty, weighted @ (targets - mean))
    weights[-1] += mean
    return weights
