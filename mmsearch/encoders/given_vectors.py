"""Users' vectors, checked."""

from typing import Any

import numpy as np

from mmsearch.arguments import as_array
from mmsearch.errors import InputError

SHORTEST = 1e-15  # the square of a shorter length is too small for float32
ROWS_AT_ONCE = 4096


def check_vectors(given: Any, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The vectors as [photos, dimension], and their lengths."""
    advice = f"Pass an array of [photos, {dimension}] from this model's encode_images."
    try:
        vectors = as_array(given)
    except (ValueError, TypeError):
        raise InputError(f"The vectors do not make an array. {advice}") from None
    vectors = vectors.reshape(-1, dimension) if vectors.shape in ((0,), (dimension,)) else vectors
    if vectors.dtype.kind not in "fiu" or vectors.shape[1:] != (dimension,):
        raise InputError(f"The vectors are {vectors.dtype} of shape {vectors.shape}. {advice}")
    lengths = np.empty(len(vectors), np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            rows = vectors[start : start + ROWS_AT_ONCE].astype(np.float32, copy=False)
            lengths[start : start + len(rows)] = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths < SHORTEST))):
        raise InputError(f"Vector {bad[0]} has NaN or infinity in it, or is all zeros. {advice}")
    return vectors, lengths
