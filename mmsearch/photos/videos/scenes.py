"""Which frames stand for a video: the first of each scene, and one every few seconds.

Keyframes are cheap to decode, and encoders put them at cuts. Other frames are decoded only where
the keyframes are far apart.
"""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from mmsearch.errors import PhotoError
from mmsearch.photos.videos.reading import Stretch, Video

MOST_MOMENTS = 600
# In seconds. They stretch in a video so long that it would have more than MOST_MOMENTS.
GLANCE_EVERY, LONGEST_UNSEEN, MOMENT_EVERY = 1.0, 2.1, 3.9
CUT = 24  # the mean change of a sketch's values, of 255, between two glances
BLANK = 4  # the spread of a frame's values in a fade or a gap
SKETCH_SIZE = (6, 6)


def scene_frames(video: Video, duration: float, side: int) -> Iterator[tuple[float, Image.Image]]:
    """At least one, with its time."""
    blank, last_sketch, last_time = None, np.zeros((*SKETCH_SIZE, 3), np.float32), -math.inf
    for stretch in _stretches(video, duration):
        for seconds, frame in video.frames(stretch):
            image = video.image(frame, side)
            if max(high - low for low, high in image.reduce(4).getextrema()) <= BLANK:  # type: ignore[misc]
                blank = blank or (seconds, image)
                continue
            sketch = np.asarray(image.resize(SKETCH_SIZE, Image.Resampling.BOX), np.float32)
            if seconds - last_time >= MOMENT_EVERY or abs(sketch - last_sketch).mean() > CUT:
                last_time = seconds
                yield seconds, image
            last_sketch = sketch
    if last_time < 0:
        if blank is None:
            raise PhotoError("none of its frames can be decoded. Save it anew with a video editor.")
        yield blank


def _stretches(video: Video, duration: float) -> list[Stretch]:
    """The frames to glance at: at most one for each step."""
    step = max(GLANCE_EVERY, duration / (MOST_MOMENTS - 1))
    grid = [step * number for number in range(int(duration / step) + 1)]
    sought_for: dict[float, float] = {}
    for seconds in (video.before(0), *grid):
        if (keyframe := video.keyframe_near(seconds)) is not None:
            sought_for.setdefault(keyframe, seconds)
    starts, stretches = sorted(sought_for), []
    for start, end in zip(starts, [*starts[1:], duration], strict=False):
        is_long = end - start > LONGEST_UNSEEN * step
        later = [each for each in grid if start + step <= each < end - step / 2] if is_long else []
        stretches.append(Stretch(sought_for[start], start, later))
    return stretches
