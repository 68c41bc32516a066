"""Read chosen frames of a video by seeking, with the `videos` extra."""

import errno
import io
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from PIL import Image

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.opening import check_pixels
from mmsearch.photos.source import blaming, open_file
from mmsearch.photos.videos.colour import as_played

# A playlist under a video's name could make FFmpeg open other files, or addresses.
_ONLY_THIS_FILE = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv",
    "protocol_whitelist": "none",
}
PATIENCE_SECONDS = 30  # for one frame
MOST_THREADS = 8  # each holds a frame
SAME_TIME = 0.002  # seconds
_DAMAGED = "it is cut off or damaged ({}). Copy it again, or save it anew with a video editor."


class Stretch(NamedTuple):
    """Frames that can be decoded in one go, from one keyframe on. All are in seconds."""

    sought: float  # seeking here leads to the keyframe
    keyframe: float
    later: Sequence[float] = ()


class Video:
    """Times are in seconds from its start."""

    def __init__(self, container: Any, file: "_ImpatientFile") -> None:
        import av

        cover = av.stream.Disposition.attached_pic
        streams = [each for each in container.streams.video if not each.disposition & cover]
        if not streams:
            raise PhotoError("it has no picture, only sound or data. Leave it out with exclude=.")
        self.container, self.stream, self._file = container, streams[0], file
        if (codec := self.stream.codec_context) is None:
            raise PhotoError("its codec is unknown. Save it as an MP4 with a video editor.")
        check_pixels(codec.width, codec.height)
        codec.thread_type, codec.thread_count = "AUTO", min(os.cpu_count() or 1, MOST_THREADS)
        codec.skip_frame = "NONREF"  # the frames that no other depends on
        self.start = (container.start_time or 0) / av.time_base
        self.stated_duration = (container.duration or 0) / av.time_base
        if container.format.name == "avi":  # FFmpeg scales its duration to what is left of the file
            self.stated_duration = float(self.stream.frames * self.stream.time_base)

    def duration(self) -> float:
        """To its last packet. Raises PhotoError if that is well short of what the header says."""
        stated, end = self.stated_duration, 0.0
        self.seek(stated)
        for packet in self.container.demux():
            if packet.size and not packet.is_corrupt:
                length = float((packet.duration or 0) * packet.time_base)
                end = max(end, self.time_of(packet) + length)
        if end < stated - min(2, stated / 4) - self.start:
            raise PhotoError(_DAMAGED.format(f"it ends before its stated {stated:.1f} s"))
        return min(stated, end) if stated else end

    def keyframe_near(self, seconds: float) -> float | None:
        """Where a seek leads. Nothing is decoded."""
        packet = next(self._packets_from(seconds), None)
        return None if packet is None else self.time_of(packet)

    def frames(self, stretch: Stretch) -> Iterator[tuple[float, Any]]:
        """Its keyframe, and the first frame at or after each later time."""
        wanted, packets = [-float("inf"), *stretch.later], self._packets_from(stretch.sought)
        for frame in self._decoded(packets if stretch.later else islice(packets, 1)):
            if (seconds := self.time_of(frame)) >= wanted[0] - SAME_TIME:
                self._file.be_patient()
                yield max(seconds, 0), frame
                if not (wanted := [each for each in wanted if each - SAME_TIME > seconds]):
                    return

    def frame_at(self, seconds: float) -> Any:
        """Or the last before it, past the end."""
        found = list(self.frames(Stretch(sought := self.before(seconds), sought, [seconds])))
        if not found:
            raise PhotoError(_DAMAGED.format(f"it has no frame at {seconds:.1f} s"))
        return found[-1][1]

    def before(self, seconds: float) -> float:
        """Where to seek to get this time. Without an index, a seek may lead to a later keyframe."""
        sought, step = seconds + SAME_TIME, 1
        while sought > -1:
            if (found := self.keyframe_near(sought)) is not None and found <= seconds + SAME_TIME:
                break
            sought, step = sought - step, 2 * step
        return sought

    def image(self, frame: Any, min_side: int) -> Image.Image:
        return as_played(frame, self.stream.sample_aspect_ratio, min_side)

    def seek(self, seconds: float) -> None:
        import av

        self._file.be_patient()
        offset = round((self.start + seconds) / self.stream.time_base)
        try:
            self.container.seek(offset, stream=self.stream)
        except av.FFmpegError:  # there is no keyframe before it
            with suppress(av.FFmpegError):
                self.container.seek(offset, stream=self.stream, backward=False)

    def time_of(self, item: Any) -> float:
        """Of a packet or a frame."""
        stamp = next((each for each in (item.pts, item.dts) if each is not None), 0)
        return float(stamp * (item.time_base or self.stream.time_base)) - self.start

    def _packets_from(self, seconds: float) -> Iterator[Any]:
        self.seek(seconds)
        packets = (packet for packet in self.container.demux(self.stream) if packet.size)
        return dropwhile(lambda packet: not packet.is_keyframe, packets)

    def _decoded(self, packets: Iterable[Any]) -> Iterator[Any]:
        import av

        codec = self.stream.codec_context
        codec.flush_buffers()
        for packet in packets:
            with suppress(av.InvalidDataError):  # a player goes on past a flaw too
                yield from codec.decode(packet)
        with suppress(av.InvalidDataError):
            yield from codec.decode(None)


class _ImpatientFile(io.RawIOBase):
    """It ends early if FFmpeg keeps searching it, as it would through gigabytes of damage."""

    def __init__(self, file: Any) -> None:
        self._file, self.gave_up = file, False
        self.be_patient()

    def be_patient(self) -> None:
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def read(self, size: int = -1) -> bytes:
        self.gave_up |= time.monotonic() > self._deadline
        return b"" if self.gave_up else self._file.read(size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence) if offset >= 0 or whence else self._file.tell()


@contextmanager
def open_video(path: str | os.PathLike[str]) -> Iterator[Video]:
    """Whatever goes wrong inside is a PhotoError."""
    with blaming(path), open_file(path) as stream:
        try:
            import av
        except ImportError:
            raise PhotoError(str(MissingExtraError("A video", "videos"))) from None
        file = _ImpatientFile(stream)
        try:
            with av.open(
                file, "r", container_options=_ONLY_THIS_FILE, metadata_errors="replace"
            ) as container:
                yield Video(container, file)
        except av.error.MemoryError:
            raise MemoryError from None
        except av.FFmpegError as error:
            raise PhotoError(_DAMAGED.format(str(error.strerror).lower())) from None
        finally:
            if file.gave_up:
                raise OSError(errno.ETIMEDOUT, f"No frame was found in {PATIENCE_SECONDS} seconds")
