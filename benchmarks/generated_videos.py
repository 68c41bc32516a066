"""Videos made of still pictures."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from PIL import Image

CODECS = {".webm": "libvpx", ".avi": "mpeg4", ".mod": "mpeg2video"}  # H.264 in the rest
CONTAINERS = {".mod": "vob", ".tod": "mpegts"}  # FFmpeg knows the rest by their names
FRAMES_A_SECOND = 10


def held(pictures: Iterable[Image.Image], seconds: float) -> Iterator[Image.Image]:
    """The frames of a slide show."""
    for picture in pictures:
        yield from [picture] * round(seconds * FRAMES_A_SECOND)


def write_video(
    path: Path,
    frames: Iterable[Image.Image],
    *,
    rate: int = FRAMES_A_SECOND,
    tags: dict[str, str] | None = None,
    **options: str,
) -> Path:
    """`options` are the encoder's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = {"movflags": "use_metadata_tags"} if path.suffix == ".mov" else {}  # Apple's own tags
    with av.open(path, "w", CONTAINERS.get(path.suffix), container_options=flags) as file:
        file.metadata.update(tags or {})
        stream = file.add_stream(CODECS.get(path.suffix, "libx264"), rate, options=options)
        for number, frame in enumerate(frames):
            if not number:
                stream.codec_context.width, stream.codec_context.height = frame.size
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode(None))
    return path
