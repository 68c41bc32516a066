"""Calibrating confidence: the score that parts a query's right photos from its wrong ones."""

from dataclasses import asdict, replace

import numpy as np
import torch
import torch.nn.functional as F

from mmsearch.datasets.dataset import Dataset
from mmsearch.method import total
from mmsearch.models.confidence import LONGEST, Cutoff
from mmsearch.models.default.scorer import DefaultScorer
from mmsearch.models.default.vocabulary import as_bare_phrase, is_phrase, length_in_words
from mmsearch.models.things import head_start
from mmsearch.training.default.fusion import minimise
from mmsearch.training.default.things import opening_words, presence, sentence_presence

WORD_CENTERING = 0.6  # of what all phrases' vectors share, this much is subtracted
SENTENCES = 1000  # of each data set, and as many beginnings of sentences
RECALL = {"phrase": 0.75, "sentence": 0.8}  # the share of true photos that pass the cutoff
RIDGE, FOLDS = 2.0, 5
FEWEST_QUERIES = 10

Trial = tuple[str, np.ndarray, np.ndarray]  # a query, and the scores of its right and wrong photos


def fit_confidence(
    scorer: DefaultScorer, validation: list[Dataset], things: list[str], seed: int
) -> None:
    """Set all that `scorer.fusion` says of phrases, and its cutoffs if there is enough data."""
    if scorer.things:  # which has all that is needed of phrases
        things = []
    elif things:
        _fit_phrases(scorer, [*map(as_bare_phrase, things)])
    random = np.random.default_rng(seed)
    trials = [each for data in validation for each in _trials(scorer, data, things, random)]
    cutoffs = {}
    for kind, recall in RECALL.items():
        own = [trial for trial in trials if is_phrase(trial[0]) == (kind == "phrase")]
        if len(own) >= FEWEST_QUERIES and (things or kind == "sentence"):
            cutoffs[kind] = asdict(_fit(scorer, own, recall))
    scorer.fusion = replace(scorer.fusion, cutoffs=cutoffs)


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
    scorer: DefaultScorer, data: Dataset, things: list[str], random: np.random.Generator
) -> list[Trial]:
    chosen = random.permutation(len(data.sentences))[:SENTENCES]
    texts = [data.sentences[number] for number in chosen]
    texts += [opening_words(text, int(random.integers(3, 9))) for text in texts]
    labels = presence(data, things), sentence_presence(data, texts, np.tile(chosen, 2))
    shows, may_show = (np.hstack(each).T for each in zip(*labels, strict=True))
    queries = [*map(as_bare_phrase, things + texts)]
    photos = scorer.encoder.images_with_regions(data.images, cache=True)
    read = scorer.reconstruct(queries, cache=True)
    scores = total(scorer.visual_terms(*photos, read))
    scores = (scores - (head_start(read.regions.weight) if read.regions else 0)).T
    return [
        (query, score[shown], score[~maybe])
        for query, score, shown, maybe in zip(queries, scores, shows, may_show, strict=True)
        if shown.any() and not maybe.all()
    ]


def _fit(scorer: DefaultScorer, trials: list[Trial], recall: float) -> Cutoff:
    queries, right, wrong = zip(*trials, strict=True)
    lengths = np.log([min(length_in_words(query), LONGEST) for query in queries])
    inputs = np.c_[scorer.reconstruct(queries, cache=True).vectors, lengths, np.ones(len(queries))]
    usual = np.array([(true.mean() + false.max()) / 2 for _, true, false in trials])
    # The margin is measured on queries that the regression has not seen.
    folds, predicted = np.arange(len(queries)) % FOLDS, np.zeros(len(queries))
    for fold in range(FOLDS):
        held = folds == fold
        predicted[held] = inputs[held] @ _ridge(inputs[~held], usual[~held])
    leads = np.concatenate([scores - each for scores, each in zip(right, predicted, strict=True)])
    shares = np.concatenate([np.full(len(scores), 1 / len(scores)) for scores in right])
    order = np.argsort(leads)
    margin = leads[order][np.searchsorted(shares[order].cumsum(), (1 - recall) * len(queries))]
    rivals = np.concatenate([scores - each for scores, each in zip(wrong, predicted, strict=True)])
    *weights, per_log_word, constant = np.round(_ridge(inputs, usual), 6).tolist()
    slope = _slope(leads - margin, rivals - margin)
    return Cutoff(slope, constant + float(margin), per_log_word, weights)


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The last input is the constant, which is not shrunk."""
    penalty = np.diag([*[RIDGE] * (inputs.shape[1] - 1), 1e-6])
    return np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)


def _slope(right: np.ndarray, wrong: np.ndarray) -> float:
    """A logistic regression through the cutoff."""
    leads = torch.from_numpy(np.r_[right, -wrong])
    log_slope = torch.zeros(1, dtype=leads.dtype)
    minimise(lambda: F.softplus(-leads / leads.std() * log_slope.exp()).mean(), log_slope)
    return float(log_slope.exp().clamp(0.5, 10) / leads.std())
