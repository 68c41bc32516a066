"""A short, small excerpt of a video that any browser plays, whatever the original's codec."""

import io
from fractions import Fraction
from typing import Any

from mmsearch.photos.videos.reading import SAME_TIME, Video, open_video

SHORTER_SIDE, MOST_FRAMES_A_SECOND, BITS_A_SECOND = 360, 32, 1_200_000
SAMPLES_A_SECOND = 48_000


def clip_webm(path: str, start: float, seconds: float) -> bytes:
    """Upright, in sRGB, and with its sound. Raises PhotoError."""
    with open_video(path) as video:
        import av

        first, file = video.image(video.frame_at(start), SHORTER_SIDE), io.BytesIO()
        with av.open(file, "w", format="webm") as clip:
            fast = {"deadline": "realtime", "cpu-used": "8"}
            picture = clip.add_stream("libvpx", MOST_FRAMES_A_SECOND, options=fast)
            codec, picture.time_base = picture.codec_context, Fraction(1, 1000)
            (codec.width, codec.height), codec.bit_rate = first.size, BITS_A_SECOND
            audible = [each for each in video.container.streams.audio if each.codec_context][:1]
            sound = [clip.add_stream("libopus", SAMPLES_A_SECOND) for _ in audible]
            video.seek(video.before(start))
            _copy(video, audible, [picture, *sound], start, start + seconds)
        return file.getvalue()


def _copy(video: Video, audible: list[Any], streams: list[Any], start: float, end: float) -> None:
    import av

    picture, clip, last_tick = streams[0], streams[0].container, -1
    if video.rate <= MOST_FRAMES_A_SECOND:
        video.stream.codec_context.skip_frame = "DEFAULT"
    for frame in video.container.decode(video.stream, *audible):
        seconds = video.time_of(frame)
        if seconds > end + 1:  # sound and picture are stored a little apart
            break
        if not start - SAME_TIME <= seconds <= end:
            continue
        if isinstance(frame, av.AudioFrame):
            frame.pts = None
            clip.mux(streams[1].encode(frame))
        elif (tick := round((seconds - start) * MOST_FRAMES_A_SECOND)) > last_tick:
            shown = av.VideoFrame.from_image(video.image(frame, SHORTER_SIDE))
            shown.pts, shown.time_base = tick, Fraction(1, MOST_FRAMES_A_SECOND)
            clip.mux(picture.encode(shown))
            last_tick = tick
    for stream in streams:
        clip.mux(stream.encode(None))
