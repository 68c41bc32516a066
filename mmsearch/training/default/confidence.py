"""Calibrating confidence: whether a library's best hit means that it has the thing at all."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.default.scorer import DefaultScorer, confidence_features
from mmsearch.training.default.fusion import minimise
from mmsearch.training.default.things import is_held_out, presence, sentence_presence

LIBRARY_SIZES, LIBRARIES_A_SIZE = (20, 60, 200, 600), 4
SENTENCES = 300


def fit_confidence(
    scorer: DefaultScorer, validation: list[Dataset], things: list[str], seed: int
) -> None:
    """A logistic regression over random libraries, in which present and absent weigh the same.

    With too little data to have both, the model stays uncalibrated.
    """
    random = np.random.default_rng(seed)
    things = [thing for thing in things if not is_held_out(thing)]
    features, labels, weights = [], [], []
    for data in validation if things else []:
        vectors = scorer.encoder.cached_images(data.images)
        chosen = random.permutation(len(data.sentences))[:SENTENCES]
        kinds = [
            (things, *presence(data, things)),
            ([data.sentences[n] for n in chosen], *sentence_presence(data, chosen)),
        ]
        for queries, shows, may_show in kinds:
            scores = scorer.visual_scores(vectors, scorer.reconstruct(queries, cache=True))
            for size in [n for n in LIBRARY_SIZES if n <= len(vectors)] * LIBRARIES_A_SIZE:
                library = random.permutation(len(vectors))[:size]
                present, absent = shows[library].max(0), ~may_show[library].max(0)
                best, rarer = scores[library].max(0), min(present.sum(), absent.sum())
                for query in np.flatnonzero(present | absent) if rarer else []:
                    features.append(confidence_features(queries[query], best[query, None], size))
                    labels.append(present[query])
                    weights.append(rarer / (present if present[query] else absent).sum())
    if not features:
        return
    inputs, fitted = torch.from_numpy(np.concatenate(features)), torch.zeros(4).double()
    targets, shares = torch.tensor(np.array(labels)).double(), torch.tensor(weights)

    def loss() -> torch.Tensor:
        misses = F.binary_cross_entropy_with_logits(inputs @ fitted, targets, shares)
        return misses + 1e-5 * fitted.square().sum()

    minimise(loss, fitted)
    scorer.fusion = replace(scorer.fusion, confidence=fitted.tolist())
