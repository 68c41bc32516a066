"""Chosen frames of a video, found by seeking, as a player shows them: upright and in sRGB."""

import errno
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import dropwhile, islice
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mmsearch.errors import MissingExtraError, PhotoError
from mmsearch.photos.decoding.opening import check_pixels
from mmsearch.photos.source import as_text, blaming, open_file

# A playlist under a video's name could make FFmpeg open other files, or addresses.
_ONLY_THIS_FILE = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,rm,wtv,mxf,dv",
    "protocol_whitelist": "none",
}
PATIENCE_SECONDS = 30  # for one frame
MOST_THREADS = 8  # each holds a frame
SAME_TIME = 0.002  # seconds
_DAMAGED = "it is cut off or damaged ({}). Copy it again, or save it anew with a video editor."

PQ, HLG = 16, 18  # the transfer functions of HDR, as ITU-T H.273 numbers them
WHITE_NITS, HLG_PEAK_NITS = 203, 1000  # ITU-R BT.2408
KNEE = 0.5  # of white; what is brighter is compressed into the rest of the screen's range
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)  # ITU-R BT.2020
_TO_SRGB_PRIMARIES = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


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
        self.rate = float(self.stream.average_rate or 0)
        if self.rate >= 20:  # in a slide show, each frame is a scene
            codec.skip_frame = "NONREF"  # the frames that no other depends on
        self._keyframe_packets = 1
        self.start = (container.start_time or 0) / av.time_base
        self.stated_duration = (container.duration or 0) / av.time_base
        if container.format.name == "avi":  # FFmpeg scales its duration to what is left of the file
            self.stated_duration = float(self.stream.frames * self.stream.time_base)

    def duration(self) -> float:
        """To its last packet. Raises PhotoError if that is well short of what the header says."""
        stated, end = self.stated_duration, 0.0
        self.seek(self.before(stated))
        for packet in self.container.demux():
            if packet.size and not packet.is_corrupt:
                length = float((packet.duration or 0) * packet.time_base)
                end = max(end, self.time_of(packet) + length)
        if end < stated - min(2, stated / 4) - self.start:
            raise PhotoError(_DAMAGED.format(f"it ends before its stated {stated:.1f} s"))
        return min(stated, end) if stated else end

    def tags(self) -> dict[str, str]:
        stated = self.stream.metadata | self.container.metadata
        return {
            name: as_text(text.encode(errors="surrogateescape")) for name, text in stated.items()
        }

    def first_packet(self) -> bytes:
        return bytes(next(self._packets_from(self.before(0)), b""))

    def keyframe_near(self, seconds: float) -> float | None:
        """Where a seek leads. Nothing is decoded."""
        packet = next(self._packets_from(seconds), None)
        return None if packet is None else self.time_of(packet)

    def frames(self, stretch: Stretch) -> Iterator[tuple[float, Any]]:
        """Its keyframe, and the first frame at or after each later time."""
        wanted, packets = [-float("inf"), *stretch.later], self._packets_from(stretch.sought)
        count = None if stretch.later else self._keyframe_packets
        for frame in self._decoded(islice(packets, count)):
            if (seconds := self.time_of(frame)) >= wanted[0] - SAME_TIME:
                self._file.be_patient()
                yield max(seconds, 0), frame
                if not (wanted := [each for each in wanted if each - SAME_TIME > seconds]):
                    return
        if count == 1:  # in interlaced video, each of a frame's two fields may be a packet
            self._keyframe_packets = 2
            yield from self.frames(stretch)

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


class _ImpatientFile:
    """It ends early if FFmpeg keeps searching it, as it would through gigabytes of damage."""

    def __init__(self, file: Any) -> None:
        self._file, self.gave_up = file, False
        self.be_patient()

    def be_patient(self) -> None:
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def read(self, size: int = -1) -> bytes:
        self.gave_up |= time.monotonic() > self._deadline
        return b"" if self.gave_up else self._file.read(size)

    def tell(self) -> int:
        return self._file.tell()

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
        file: Any = _ImpatientFile(stream)
        # From 19 on, PyAV does this unasked, and refuses to be asked.
        tags: Any = {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}
        try:
            with av.open(file, "r", container_options=_ONLY_THIS_FILE, **tags) as container:
                yield Video(container, file)
        except av.error.MemoryError:
            raise MemoryError from None
        except av.FFmpegError as error:
            raise PhotoError(_DAMAGED.format(str(error.strerror).lower())) from None
        finally:
            if file.gave_up:
                raise OSError(errno.ETIMEDOUT, f"No frame was found in {PATIENCE_SECONDS} seconds")


def played_size(frame: Any, pixel_aspect: Fraction | None) -> tuple[int, int]:
    size = round(frame.width * (pixel_aspect or 1)), frame.height
    return size[::-1] if round(frame.rotation / 90) % 2 else size


def as_played(frame: Any, pixel_aspect: Fraction | None, min_side: int) -> Image.Image:
    """A large frame shrinks to `min_side`."""
    width, height = frame.width * float(pixel_aspect or 1), frame.height
    scale, is_hdr = min(1, min_side / min(width, height)), frame.color_trc in (PQ, HLG)
    pixels = frame.reformat(
        max(1, round(width * scale)),
        max(1, round(height * scale)),
        "rgb48le" if is_hdr else "rgb24",
        interpolation="AREA",
        src_color_range=frame.color_range,
    ).to_ndarray()
    if is_hdr:
        signal = pixels.astype(np.float32) / 65535
        pixels = _tone_mapped(_pq_nits(signal) if frame.color_trc == PQ else _hlg_nits(signal))
    return Image.fromarray(pixels).rotate(90 * round(frame.rotation / 90), expand=True)


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    """ITU-R BT.2100, table 4."""
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """ITU-R BT.2100, table 5."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return HLG_PEAK_NITS * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene


def _tone_mapped(nits: np.ndarray) -> np.ndarray:
    light = np.maximum(nits @ _TO_SRGB_PRIMARIES.T / WHITE_NITS, 0)
    # The three channels are scaled alike, so that hues stay.
    peak = np.maximum(light.max(-1, keepdims=True), KNEE)
    light *= (KNEE + (1 - KNEE) * (peak - KNEE) / (peak + 1 - 2 * KNEE)) / peak
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded + 0.5).clip(0, 255).astype(np.uint8)
