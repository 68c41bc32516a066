"""Which frames stand for a video: the first of each scene, and one every few seconds.

Keyframes are cheap to decode, and encoders put them at cuts. Other frames are decoded only where
the keyframes are far apart, or the picture is small.
"""

import math
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from PIL import Image

from mmsearch.errors import PhotoError
from mmsearch.photos.videos.reading import Stretch, Video

MOST_MOMENTS = 600
FINEST_STEP, COARSEST_STEP = 0.25, 1.0  # seconds between glances; more only in a long video
PIXELS_A_STEP = 125e6  # played in a second, for each second of the step: 1080p gets half a second
LONGEST_UNSEEN = 2.1  # steps between two keyframes
MOMENT_EVERY = 3.9  # seconds
CHANGE = 24  # of a sketch's values in a second, on average and of 255
BLANK = 4  # the spread of a frame's values in a fade or a gap


def scene_frames(video: Video, duration: float, side: int) -> Iterator[tuple[float, Image.Image]]:
    """At least one, with its time."""
    blank, last_time, glances = None, -math.inf, deque[tuple[float, np.ndarray]](maxlen=6)
    for stretch in _stretches(video, duration):
        for seconds, frame in video.frames(stretch):
            small = frame.reformat(96, 96, "rgb24", interpolation="FAST_BILINEAR").to_ndarray()
            if np.ptp(small, axis=(0, 1)).max() <= BLANK:
                blank = blank or (seconds, video.image(frame, side))
                continue
            glances.append((seconds, small.reshape(6, 16, 6, 16, 3).mean(axis=(1, 3))))
            if seconds - last_time >= MOMENT_EVERY or _is_new(list(glances), last_time):
                last_time = seconds
                yield seconds, video.image(frame, side)
    if last_time < 0:
        if blank is None:
            raise PhotoError("none of its frames can be decoded. Save it anew with a video editor.")
        yield blank


def _is_new(glances: list[tuple[float, np.ndarray]], last_moment: float) -> bool:
    """Whether the last glance follows a cut, or a second of fading or of fast movement."""
    changes = [abs(a - b).mean() for (_, a), (_, b) in pairwise(glances)]
    *_, earlier, latest = [CHANGE / 3, *changes]  # a video may start in motion
    now, sketch = glances[-1]
    if latest > max(CHANGE / 2, 3 * earlier) or (latest > CHANGE and now - last_moment > 0.45):
        return True
    old = [each for seconds, each in glances if last_moment <= seconds <= now - 0.9]
    return bool(old) and abs(sketch - old[-1]).mean() > CHANGE


def _stretches(video: Video, duration: float) -> list[Stretch]:
    """The frames to glance at: at most one for each step."""
    codec = video.stream.codec_context
    affordable = min(COARSEST_STEP, codec.width * codec.height * video.rate / PIXELS_A_STEP)
    needed = FINEST_STEP * math.ceil(duration / (MOST_MOMENTS - 1) / FINEST_STEP)  # on round times
    step = max(FINEST_STEP, affordable, needed)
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
