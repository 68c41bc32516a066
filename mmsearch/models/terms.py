"""A score is a sum of named terms. docs/ranking.md says what each one measures."""

from collections.abc import Mapping

import numpy as np

VISUAL = "visual"  # the visual score, I
TEXT = "text"  # the text score, T, times its weight
LARGE = "large"  # how far the large encoder's visual score is above that, times its weight
DEEP = "deep"  # the large captioner's text score, times its weight
WORDS = "words"  # the query's words in the photo's name, folders or metadata
STEERING = "steering"  # towards `image=` and `like=`, and away from `unlike=` and `without=`

Terms = Mapping[str, np.ndarray]  # arrays of one shape, NaN where a term was not computed


def total(terms: Terms) -> np.ndarray:
    """The score. Every term is centred so that one which is missing can count as zero."""
    return np.nansum(list(terms.values()), axis=0)
