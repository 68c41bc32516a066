"""Whether one ranking beats another."""

import numpy as np

RESAMPLES = 2000


def gain(ours: np.ndarray, theirs: np.ndarray, photos: np.ndarray) -> str:
    """In R@1, with a paired 95% interval. Photos are resampled: their captions hang together."""
    group = np.unique(photos, return_inverse=True)[1]
    wins = np.bincount(group, 1.0 * np.equal(ours, 1) - np.equal(theirs, 1))
    counts = np.bincount(group)
    draws = np.random.default_rng(0).integers(len(wins), size=(RESAMPLES, len(wins)))
    low, high = np.percentile(100 * wins[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
    return f"{100 * wins.sum() / counts.sum():+.1f} ({low:+.1f}, {high:+.1f})"
