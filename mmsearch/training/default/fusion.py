"""Fitting, on validation data, how much each term of the score counts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from mmsearch.datasets.dataset import Dataset, sentences_by_image
from mmsearch.evaluation.caption_metrics import cider
from mmsearch.models.default.scorer import BEAM_SIZE, DefaultScorer
from mmsearch.models.scorer import Pairs

CANDIDATES = 8
CAPTION_WEIGHTS = (0, 5, 10, 15, 20, 30, 50, 100)
PHOTOS_TO_CAPTION = 1000
# Where T's weight starts, and where it is whole. Even among everyday captions it is worth more
# the more usual the wording, so that ramp is long.
PHOTO_PERCENTILES, WORDING_PERCENTILES = (1, 10), (5, 75)


def fit_ranking(scorer: DefaultScorer, validation: list[Dataset]) -> None:
    """Set the weights of both biases, and then that of T, in `scorer.fusion`."""
    _fit_trust(scorer, validation)
    photo_bias, sentence_bias = best_weights(*_candidates(scorer, validation, with_text=False))
    scorer.fusion = replace(
        scorer.fusion, photo_bias=photo_bias, sentence_bias=sentence_bias, text_weight=1.0
    )
    [text_weight] = best_weights(*_candidates(scorer, validation, with_text=True))
    scorer.fusion = replace(scorer.fusion, text_weight=text_weight)


def fit_captions(scorer: DefaultScorer, data: Dataset) -> None:
    """Set how much I counts in choosing among the beams, by CIDEr."""
    vectors = scorer.encoder.cached_images(data.images[:PHOTOS_TO_CAPTION])
    references = sentences_by_image(data)[:PHOTOS_TO_CAPTION]
    drafts = scorer.drafts(vectors, BEAM_SIZE, "both", cache=True)
    weight = max(CAPTION_WEIGHTS, key=lambda w: cider([d.best(w) for d in drafts], references))
    scorer.fusion = replace(scorer.fusion, caption_visual_weight=weight)


def best_weights(terms: np.ndarray, right: np.ndarray) -> list[float]:
    """Weights for all terms but the first, under which a right candidate is likeliest first.

    `terms` is [queries, candidates, terms]. The loss is smooth, where R@1 would be noisy.
    """
    useful = right.any(1) & ~right.all(1)
    if not useful.any():
        return [0.0] * (terms.shape[2] - 1)
    values, wrong = torch.from_numpy(terms[useful]).double(), torch.from_numpy(~right[useful])
    values = values - values.mean(1, keepdim=True)
    spread = values.flatten(0, 1).std(0).clamp(min=1e-9)
    scaled = torch.zeros(len(spread), dtype=torch.float64)

    def loss() -> torch.Tensor:
        scores = values @ (scaled / spread)
        misses = scores.logsumexp(1) - scores.masked_fill(wrong, -torch.inf).logsumexp(1)
        return misses.sum() + 0.01 * scaled.square().sum()

    minimise(loss, scaled)
    weights = scaled / spread
    return (weights[1:] / weights[0].clamp(min=1e-9)).clamp(0, 1).tolist()


def minimise(loss: Callable[[], torch.Tensor], weights: torch.Tensor) -> None:
    """Move a few `weights`, in place, to where `loss` is least."""
    optimizer = torch.optim.LBFGS(
        [weights.requires_grad_()], max_iter=200, line_search_fn="strong_wolfe"
    )

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    optimizer.step(step)
    weights.requires_grad_(False)


def _fit_trust(scorer: DefaultScorer, validation: list[Dataset]) -> None:
    vectors = np.concatenate([scorer.encoder.cached_images(data.images) for data in validation])
    wording = np.concatenate([scorer.wording(data.sentences) for data in validation])
    odd_photo, usual_photo = np.percentile(scorer.familiarity(vectors), PHOTO_PERCENTILES).tolist()
    odd_wording, usual_wording = np.percentile(wording, WORDING_PERCENTILES).tolist()
    scorer.fusion = replace(
        scorer.fusion,
        strange_photo=min(odd_photo, usual_photo - 0.01),
        familiar_photo=usual_photo,
        strange_wording=min(odd_wording, usual_wording - 0.01),
        familiar_wording=usual_wording,
    )


def _candidates(
    scorer: DefaultScorer, validation: list[Dataset], *, with_text: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The terms of each query's best candidates, in both directions, and which are right."""
    depth = min(CANDIDATES, *(len(data.images) for data in validation))
    terms, right = [], []
    for data in validation:
        vectors = scorer.encoder.cached_images(data.images)
        sentences = scorer.reconstruct(data.sentences, cache=True)
        visual = torch.from_numpy(scorer.visual_scores(vectors, sentences))
        photo_numbers, sentence_numbers = (np.arange(n).repeat(depth) for n in visual.shape)
        photo = np.r_[visual.T.topk(depth).indices.flatten().numpy(), photo_numbers]
        sentence = np.r_[sentence_numbers, visual.topk(depth).indices.flatten().numpy()]
        if with_text:
            text = scorer.likelihoods(Pairs(vectors, data.sentences, photo, sentence))
            others = [text.term]
        else:
            others = [
                -scorer.sentence_bank.hubness(vectors)[photo],
                -scorer.photo_bank.hubness(sentences.vectors)[sentence],
            ]
        columns = np.stack([visual.numpy()[photo, sentence], *others], -1)
        terms.append(columns.reshape(-1, depth, columns.shape[1]))
        right.append((data.image_index[sentence] == photo).reshape(-1, depth))
    return np.concatenate(terms), np.concatenate(right)
