"""From a video to the vectors of its moments."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmsearch.ingest.vectors import encode_soundly
from mmsearch.photos.videos.reading import open_video
from mmsearch.photos.videos.scenes import scene_frames
from mmsearch.runtime.iteration import chunks, made_ahead

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

SAME_PICTURE = 0.98  # the cosine from which a frame adds nothing to an earlier one


def encode_moments(encoder: "ImageEncoder", path: Path) -> list[tuple[float, np.ndarray]]:
    """Seconds and vectors, the most typical first. Raises PhotoError."""
    moments: list[tuple[float, np.ndarray]] = []
    # A keyframe is decoded on one core, so the others encode meanwhile.
    for batch in made_ahead(chunks(_pixels(encoder, path), encoder.batch_size)):
        vectors = encode_soundly(encoder, np.stack([pixels for _, pixels in batch]))
        for (seconds, _), vector in zip(batch, vectors, strict=True):
            if all(vector @ earlier < SAME_PICTURE for _, earlier in moments):
                moments.append((round(seconds, 3), vector))
    mean = np.mean([vector for _, vector in moments], axis=0)
    return sorted(moments, key=lambda moment: -float(moment[1] @ mean))


def _pixels(encoder: "ImageEncoder", path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """A generator of its own, so that an error of the model is not blamed on the file."""
    with open_video(path) as video:
        for seconds, image in scene_frames(video, video.duration(), encoder.decode_side):
            yield seconds, encoder.prepare(image)
