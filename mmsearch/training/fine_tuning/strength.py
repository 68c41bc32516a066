"""How strongly to adapt, by cross-validation: what does not help held-out photos is left out."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmsearch.models.adaptation import Adaptation
from mmsearch.training.fine_tuning.visual import MOST_SAMPLES, Scored, fit_regression

STRENGTHS, NEW_WORD_STRENGTHS = (0, 0.25, 0.5, 0.75, 1), (0, 0.5, 1, 2, 3)
FOLDS, FEWEST_TO_VALIDATE = 4, 12  # photos

Fold = tuple[Adaptation, Scored]  # and the photos that it has not seen


def fit_adaptation(data: Scored, everyday_words: set[str]) -> Adaptation:
    """Draws on torch's random numbers."""
    folds = _folds(data, everyday_words) if len(data.photos) >= FOLDS else []
    level, strength, for_new_words = _level(folds), 0.0, float(NEW_WORD_STRENGTHS[-1])
    if len(data.photos) >= FEWEST_TO_VALIDATE:
        folds = [(adaptation.changed(level=level), unseen) for adaptation, unseen in folds]
        for_new_words = _new_word_strength(folds)
        strength = _strength([(a.changed(new_word_strength=for_new_words), u) for a, u in folds])
    fitted = fit_regression(data, everyday_words)
    return fitted.changed(level=level, strength=strength, new_word_strength=for_new_words)


def _folds(data: Scored, everyday_words: set[str]) -> list[Fold]:
    order, folds = torch.randperm(len(data.photos)), []
    for fold in range(FOLDS if len(order) < MOST_SAMPLES else 1):
        held = torch.arange(len(order)) % FOLDS == fold
        adaptation = fit_regression(data.of_photos(order[~held]), everyday_words)
        folds.append((adaptation, data.of_photos(order[held]).sample()))
    return folds


def _level(folds: Sequence[Fold]) -> float:
    """What cancels the rise of true matches in everyday words. Those in new words should rise."""
    rises = []
    for adaptation, unseen in folds:
        change = unseen.scores(adaptation.changed(strength=1)) - unseen.scores()
        true = change[torch.arange(len(change)), unseen.owners]
        rises += true[adaptation.shares_of_new_words(unseen.texts) == 0].tolist()
    return -sum(rises) / max(len(rises), 1)


def _new_word_strength(folds: Sequence[Fold]) -> float:
    """The greatest that does no clear harm: a name that one photo bears cannot be validated."""
    losses = []
    for adaptation, unseen in folds:
        tried = [adaptation.changed(new_word_strength=each) for each in NEW_WORD_STRENGTHS]
        losses.append(_losses(torch.stack([*map(unseen.scores, tried)]), unseen.owners))
    by_photo = _at_best_temperature(losses)
    harmless = _surely(by_photo - by_photo[by_photo.mean(1).argmin()]) <= 1e-6
    return NEW_WORD_STRENGTHS[int(harmless.nonzero().max())]


def _strength(folds: Sequence[Fold]) -> float:
    """The one that most surely helps sentences in everyday words."""
    losses = []
    for adaptation, unseen in folds:
        scores = torch.stack([unseen.scores(adaptation.changed(strength=s)) for s in STRENGTHS])
        everyday = adaptation.shares_of_new_words(unseen.texts) == 0
        losses.append(_losses(scores.where(everyday[:, None], scores[0]), unseen.owners))
    by_photo = _at_best_temperature(losses)
    return STRENGTHS[_surely(by_photo[0] - by_photo).argmax()]


def _surely(differences: Tensor) -> Tensor:
    """Each row's mean, less its standard error."""
    return differences.mean(1) - differences.std(1) / differences.shape[1] ** 0.5


def _at_best_temperature(losses: list[Tensor]) -> Tensor:
    """From each fold's [temperatures, candidates, photos] to [candidates, photos]."""
    joined = torch.cat(losses, 2)
    return joined[joined.mean(2).argmin(0), torch.arange(joined.shape[1])]


def _losses(scores: Tensor, owners: Tensor) -> Tensor:
    """Each photo's cross-entropy in both directions, which is smooth where recall is noisy."""
    own = owners[:, None] == torch.arange(scores.shape[2])
    own, scores = own[:, own.any(0)], scores[:, :, own.any(0)]
    losses = []
    for temperature in scores[0].std().clamp(min=1e-6) * torch.logspace(-1.2, 0.6, 13):
        logits = scores / temperature
        to_photo = -(logits.log_softmax(2) * own).sum(1) / own.sum(0)
        losses.append(to_photo + logits.logsumexp(1) - logits.where(own, -torch.inf).logsumexp(1))
    return torch.stack(losses)
