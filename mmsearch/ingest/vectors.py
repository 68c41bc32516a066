from typing import Any

import numpy as np

from mmsearch.ingest import encode


def encode_soundly(encoder: Any, pixels: np.ndarray) -> Any:
    made = encode.encode_soundly(encoder, list(pixels))
    rows = [np.frombuffer(each.regions, np.uint8) for each in made if each.regions]
    return [each.vector for each in made], rows or None
