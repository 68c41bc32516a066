"""The method, from top to bottom: reconstruct, shortlist, read both ways, and add up.

Chen & Zitnick 2014, "Learning a Recurrent Visual Representation for Image Caption Generation",
rank by T + I. Wang et al. 2016, "Image Captioning with Deep Bidirectional LSTMs", read the sentence
in both directions. A model supplies the vectors and the words' probabilities (models/scorer.py).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

    from mmsearch.index.regions import RegionQueries
    from mmsearch.models.confidence import Confidence

Values = TypeVar("Values", np.ndarray, "Tensor")


# 1. The visual score, I: how well a sentence reconstructs a photo's features.


@dataclass(frozen=True)
class Reconstruction:
    """The visual features that each sentence calls to mind."""

    vectors: np.ndarray  # [sentences, features]
    bias: np.ndarray  # [sentences]
    regions: "RegionQueries | None" = None  # the same, for the parts of a photo
    confidences: "Sequence[Confidence] | None" = None  # from its scores to chances


def visual_score(
    photos: np.ndarray, photo_bias: np.ndarray, sentences: Reconstruction
) -> np.ndarray:
    """I, [photos, sentences] (Chen & Zitnick, section 4.4).

    Their reconstruction error is an inner product plus a constant for each side. The shipped model
    uses those two biases against hubs, the photos and sentences that lie near everything.
    """
    return photos @ sentences.vectors.T + photo_bias[:, None] + sentences.bias


def region_term(
    regions: np.ndarray | None, visual: np.ndarray, sentences: Reconstruction
) -> np.ndarray | None:
    """The same inner product with the photo's best region, which finds a small thing in a scene."""
    if sentences.regions is None:
        return None
    if regions is None:
        return sentences.regions.stand_ins(visual - sentences.bias)
    return sentences.regions.terms(regions)


# 2. The shortlist. Inner products can be indexed, so index/ finds the first of this order quickly.


def best_first(ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places of the candidates in order of score. Ties break by id."""
    return np.lexsort((ids, -scores))


# 3. The text score, T: how much likelier the photo makes the sentence. It takes a pass of the
# caption network for each pair, so only the shortlist gets it.


def word_gains(given_photo: Values, prior: Values) -> Values:
    """log P(word | context, photo) - log P(word | context).

    Without the prior, short and common sentences would win for every photo (Chen & Zitnick,
    section 4.4, who divide by the sentence's likelihood over all the photos).
    """
    return given_photo - prior


def both_ways(readings: np.ndarray) -> np.ndarray:
    """The mean of a sentence's totals, read forwards and backwards (Wang et al., section 4.6)."""
    return np.mean(readings, axis=0)


@dataclass(frozen=True)
class Likelihoods:
    """Arrays of [pairs]."""

    log_likelihood: np.ndarray  # log P(sentence | photo), both ways
    text_score: np.ndarray  # T: the sum of its words' gains, both ways
    weight: np.ndarray  # fitted, and lower where the network knows neither words nor photo

    @property
    def term(self) -> np.ndarray:
        return self.weight * self.text_score


# 4. The sum, T + I. docs/ranking.md describes each term.

VISUAL = "visual"  # the visual score, I
REGION = "region"  # the photo's best region
TEXT = "text"  # the text score, T, times its weight
LARGE = "large"  # how far the large encoder's visual score is above I, times its weight
DEEP = "deep"  # the large captioner's text score, times its weight
WORDS = "words"  # the query's words in the photo's name, folders or metadata
PAGE = "page"  # against a page of text that only has a thing's name on it
LOGIC = "logic"  # the query's and, or and not, and the names and dates that it asks for
STEERING = "steering"  # towards `image=` and `like=`, and away from `unlike=`

Terms = Mapping[str, np.ndarray]  # arrays of one shape, NaN where a term was not computed


def total(terms: Terms) -> np.ndarray:
    """The score. Every term is centred so that one which is missing can count as zero."""
    return np.nansum(list(terms.values()), axis=0)
