"""How good a model's captions are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmsearch.arguments import as_list, check_choice, check_count
from mmsearch.datasets.dataset import Dataset, sentences_by_image
from mmsearch.datasets.loading import as_dataset
from mmsearch.errors import InputError
from mmsearch.evaluation.caption_metrics import CaptionMetrics, plain_tokens
from mmsearch.models.model import DIRECTIONS, Model, scorer_of
from mmsearch.models.scorer import Direction, Pairs, Scorer


def evaluate_captions(
    model: Model | Sequence[str],
    data: Dataset | pd.DataFrame,
    *,
    beam_size: int | None = None,
    direction: Direction = "both",
    training: Dataset | pd.DataFrame | None = None,
    human: bool = False,
) -> pd.Series:
    """BLEU-1 to 4, METEOR and CIDEr, times 100, of a model or of one caption for each image.

    A model also gets "perplexity". METEOR needs Java; without it, a warning says so.

    training: adds "novel", the per cent of captions that are not among its sentences.
    human: adds "human BLEU-1" and so on: each photo's first sentence against its others.

    >>> data = mmsearch.load_dataset("flickr8k", split="test")
    >>> mmsearch.evaluate_captions(mmsearch.load_model(), data)["CIDEr"]
    """
    data = as_dataset(data)
    check_choice("direction", direction, DIRECTIONS)
    if beam_size is not None:
        check_count("beam_size", beam_size, most=100)
    seen = None if training is None else as_dataset(training).sentences
    references = sentences_by_image(data)
    if human and max(map(len, references)) < 2:
        raise InputError("human=True needs photos with two or more captions. Leave it out.")
    metrics = CaptionMetrics()
    if isinstance(model, Model):
        scorer = scorer_of(model)
        vectors = scorer.encoder.cached_images(data.images)
        captions = scorer.caption(vectors, beam_size=beam_size, direction=direction)
        scores = metrics(captions, references)
        scores["perplexity"] = perplexity(scorer, data, vectors, direction)
    else:
        captions = _check_captions(model, data)
        scores = metrics(captions, references)
    if seen is not None:
        scores["novel"] = novel_share(captions, seen)
    if human:
        agreement = human_agreement(metrics, references)
        scores |= {f"human {name}": score for name, score in agreement.items()}
    return pd.Series(scores)


def perplexity(
    scorer: Scorer, data: Dataset, vectors: np.ndarray, direction: Direction = "both"
) -> float:
    """Per word of the true sentences given their photos. A sentence's end counts as a word."""
    pairs = Pairs(vectors, data.sentences, data.image_index, np.arange(len(data.sentences)))
    words = sum(len(scorer.split_words(sentence)) + 1 for sentence in data.sentences)
    return float(np.exp(-scorer.likelihoods(pairs, direction).log_likelihood.sum() / words))


def human_agreement(
    metrics: CaptionMetrics, references: Sequence[Sequence[str]]
) -> dict[str, float]:
    groups = [group for group in references if len(group) > 1]
    return metrics([group[0] for group in groups], [group[1:] for group in groups])


def novel_share(captions: Sequence[str], training_sentences: Sequence[str]) -> float:
    seen = set(map(plain_tokens, training_sentences))
    return 100 * sum(plain_tokens(caption) not in seen for caption in captions) / len(captions)


def _check_captions(captions: object, data: Dataset) -> list[str]:
    texts = as_list(captions)
    if len(texts) != len(data.images) or not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"Give a model from mmsearch.load_model, or one str for each of the "
            f"{len(data.images):,} images, in the order of data.images; got {len(texts):,} items."
        )
    return texts
