"""Calibrating confidence: whether a library has a thing at all, and then which photos show it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from mmsearch.datasets.dataset import Dataset
from mmsearch.models.default.calibration import (
    Traits,
    kind_of,
    photo_features,
    presence_features,
    traits_of,
)
from mmsearch.models.default.phrases import as_bare_phrase
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.training.default.fusion import minimise
from mmsearch.training.default.things import (
    is_findable,
    is_held_out,
    opening_words,
    presence,
    sentence_presence,
)
from mmsearch.training.default.usual_score import fit_usual_score

WORD_CENTERING = 0.6  # of what all phrases' vectors share, this much is subtracted
LIBRARY_SIZES, LIBRARIES_A_SIZE = (20, 60, 200, 600, 1000), 4
SENTENCES = 150  # of each data set, and as many beginnings of sentences
NEAR_THE_TOP = 100  # photos of a library that the second regression learns from, beside the right
# Many a thing that no caption names is in view all the same, so that truly absent things are
# refused more often than this.
ABSENT_REFUSED = {"phrase": 0.8, "sentence": 0.85}


@dataclass(frozen=True)
class Trial:
    """One query in one library. Arrays of [photos], best first."""

    query: str
    traits: Traits
    scores: np.ndarray
    shows: np.ndarray
    may_show: np.ndarray


def fit_confidence(
    scorer: DefaultScorer, validation: list[Dataset], things: list[str], seed: int
) -> None:
    """Set all that `scorer.fusion` says of phrases, and then its calibration.

    With too little data to have both present and absent things, the model stays uncalibrated.
    """
    things = [thing for thing in things if not is_held_out(thing)]
    scorer.fusion = replace(
        scorer.fusion, phrase_center=(), phrase_bias=0.0, calibration={}, confidence=()
    )
    if not things:
        return
    _fit_phrases(scorer, [*map(as_bare_phrase, things)])
    usual_score, unseen = fit_usual_score(scorer, validation, things)
    scorer.fusion = replace(scorer.fusion, usual_score=usual_score)
    random, usual = np.random.default_rng(seed), dict(zip(things, unseen.tolist(), strict=True))
    trials = [each for data in validation for each in _trials(scorer, data, usual, random)]
    fitted = {
        kind: _fit([trial for trial in trials if kind_of(trial.query) == kind], refused)
        for kind, refused in ABSENT_REFUSED.items()
    }
    if either := fitted["phrase"] or fitted["sentence"]:
        calibration = {kind: weights or either for kind, weights in fitted.items()}
        scorer.fusion = replace(scorer.fusion, calibration=calibration)


def _fit_phrases(scorer: DefaultScorer, phrases: list[str]) -> None:
    """The bias keeps a phrase's best score as it was, so that it compares with a sentence's."""

    def mean_best() -> float:
        read = scorer.reconstruct(phrases, cache=True)
        return float(scorer.visual_scores(scorer.photo_bank.vectors().numpy(), read).max(0).mean())

    plain, vectors = mean_best(), scorer.encoder.cached_sentences(phrases)
    center = np.round(WORD_CENTERING * vectors.mean(0, dtype=float), 5).tolist()
    scorer.fusion = replace(scorer.fusion, phrase_center=center)
    scorer.fusion = replace(scorer.fusion, phrase_bias=plain - mean_best())


def _trials(
    scorer: DefaultScorer, data: Dataset, usual: dict[str, float], random: np.random.Generator
) -> Iterator[Trial]:
    """`usual` has the things, each with the usual score that an unseen thing like it would get."""
    vectors, things = scorer.encoder.cached_images(data.images), list(usual)
    chosen = random.permutation(len(data.sentences))[:SENTENCES]
    texts = [data.sentences[number] for number in chosen]
    texts += [opening_words(text, int(random.integers(3, 8))) for text in texts]
    labels = presence(data, things), sentence_presence(data, texts, np.tile(chosen, 2))
    shows, may_show = (np.hstack(each).T for each in zip(*labels, strict=True))
    queries = [*map(as_bare_phrase, things + texts)]
    read = scorer.reconstruct(queries, cache=True)
    scores = scorer.visual_scores(vectors, read).T
    sizes = sorted({min(size, len(vectors)) for size in LIBRARY_SIZES}) * LIBRARIES_A_SIZE
    for text, query, vector, score, shown, maybe in zip(
        things + texts, queries, read.vectors, scores, shows, may_show, strict=True
    ):
        order = np.argsort(-score)
        traits = traits_of(query, vector, scorer.photo_bank, scorer.fusion.usual_score)
        if kind_of(query) == "phrase":
            if not is_findable(score, shown, maybe):
                continue
            traits = traits._replace(usual_score=usual.get(text, traits.usual_score))
        for size in sizes:
            library = order[np.sort(random.permutation(len(order))[:size])]
            yield Trial(query, traits, score[library], shown[library], maybe[library])


def _fit(trials: list[Trial], refused: float) -> dict[str, list[float]] | None:
    present = [trial for trial in trials if trial.shows.any()]
    absent = [trial for trial in trials if not trial.may_show.any()]
    if not present or not absent:
        return None
    weights = {"presence": _fit_presence(present, absent, refused), "photo": _fit_photo(present)}
    return weights if all(each[0] > 0 for each in weights.values()) else None


def _fit_presence(present: list[Trial], absent: list[Trial], refused: float) -> list[float]:
    """At each size of library, present and absent things weigh the same."""
    trials = present + absent
    features = np.array(
        [presence_features(t.query, t.traits, t.scores[0], len(t.scores)) for t in trials]
    )
    labels = np.arange(len(trials)) < len(present)
    sizes = np.array([len(trial.scores) for trial in trials])
    _, group, counts = np.unique(2 * sizes + labels, return_inverse=True, return_counts=True)
    weights = _logistic(features, labels, 1 / counts[group])
    weights[-1] -= max(0, np.quantile(features[~labels] @ weights, refused))
    return weights.tolist()


def _fit_photo(trials: list[Trial]) -> list[float]:
    """Each query weighs the same, and 0.5 is put where their mean F1 is highest."""
    rows, labels = [], []
    for trial in trials:
        near = np.arange(len(trial.scores)) < NEAR_THE_TOP
        kept = trial.shows | (near & ~trial.may_show)
        query, traits, best = trial.query, trial.traits, trial.scores[0]
        rows.append([photo_features(query, traits, score, best) for score in trial.scores[kept]])
        labels.append(trial.shows[kept])
    # Where there is one right photo it is mostly the best, which says little about the others.
    worth = np.array([min(shows.sum() - 0.9, 5) for shows in labels])
    right = np.array([shows.sum() for shows in labels])
    trial_of = np.repeat(np.arange(len(trials)), [len(shows) for shows in labels])
    features, shows = np.concatenate(rows), np.concatenate(labels)
    weights = _logistic(features, shows, (worth / right)[trial_of])
    log_odds = features @ weights

    def mean_f1(shift: float) -> float:
        found = log_odds + shift >= 0
        f1 = 2 * np.bincount(trial_of, found & shows) / (np.bincount(trial_of, found) + right)
        return float(np.average(f1, weights=worth))

    weights[-1] += max(np.linspace(-1, 3, 41), key=mean_f1)
    return weights.tolist()


def _logistic(features: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    inputs, targets = torch.from_numpy(features), torch.from_numpy(labels).double()
    weights, fitted = torch.from_numpy(shares / shares.mean()), torch.zeros_like(inputs[0])

    def loss() -> torch.Tensor:
        misses = F.binary_cross_entropy_with_logits(inputs @ fitted, targets, weights)
        return misses + 1e-5 * fitted.square().sum()

    minimise(loss, fitted)
    return fitted.numpy()
