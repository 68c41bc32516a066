"""Whether one ranking beats another."""

import numpy as np

from mmsearch.evaluation.ranks import gains


def gain(ours, theirs, photos):
    """In R@1, with a paired 95% interval."""
    found = gains(np.asarray(ours), np.asarray(theirs), photos, [1])
    return "{:+.1f} ({:+.1f}, {:+.1f})".format(*list(found.values())[:3])
