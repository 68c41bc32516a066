"""From whatever names an image to its bytes, and errors that say which image it was."""

import io
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from mmsearch.errors import InputError, PhotoError
from mmsearch.photos.decoding.pixels import are_vectors, array_image


@dataclass(frozen=True)
class Turned(os.PathLike[str]):
    """The path of a file that its sidecar turns. It is decoded as usual, and then turned."""

    path: str
    turn: int  # as EXIF's orientations, from 2 to 8

    def __fspath__(self) -> str:
        return self.path


@dataclass(frozen=True)
class VideoFrame(os.PathLike[str]):
    """The path of a video, as the picture that it shows at one moment."""

    path: str
    seconds: float

    def __fspath__(self) -> str:
        return self.path


ImageSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray

MAX_FILE_BYTES, MAX_TEXT_BYTES = 1_000_000_000, 100_000_000
_ENCODINGS = ("utf-8", "cp1252", "latin-1")
_NO_STREAMS = (Image.Image, np.ndarray, io.TextIOBase)
_BUGS = (TypeError, AttributeError, NameError, ImportError)  # as when a library changes its API
_AMPLE_BYTES = 2_400_000_000  # 8 for each pixel of the largest image


@contextmanager
def open_source(source: ImageSource) -> Iterator[BinaryIO]:
    """The image's bytes as a seekable stream at its start. A caller's stream stays open."""
    if isinstance(source, str | os.PathLike):
        with open_file(source) as file:
            yield _checked(file)
    elif isinstance(source, bytes | bytearray | memoryview):
        _check_size(len(source))
        yield io.BytesIO(source)
    elif isinstance(source, _NO_STREAMS) or not hasattr(source, "read"):
        raise PhotoError(
            f"it is of type {type(source).__name__}. "
            "Pass a path, bytes, a binary stream, a PIL image or a NumPy array."
        )
    else:
        try:
            source.seek(0)
        except (AttributeError, OSError):
            source = _buffered(source)
        yield _checked(source)


def open_file(source: str | os.PathLike[str]) -> BinaryIO:
    """Of any size."""
    path = os.path.expanduser(source)
    refuse_url(path)
    if not S_ISREG((status := os.stat(path)).st_mode):  # opening a named pipe would wait for ever
        raise PhotoError("it is not a regular file. Name a photo's file.")
    _check_size(min(status.st_size, 1))
    return open(path, "rb")


def as_image(source: Any) -> ImageSource:
    """An array as a PIL image of its own, a hit as its file or thumbnail, and the rest as it is."""
    if all(hasattr(source, name) for name in ("id", "path", "metadata")):
        if source.path is not None:
            return as_shown(source.path, source.metadata, getattr(source, "seconds", None))
        if thumbnail := getattr(source, "thumbnail", None):
            return thumbnail
        raise PhotoError(
            "it has no file. Pass the image itself, or add it with thumbnails=True.",
            name=f"the photo {source.id!r}",
        )
    if isinstance(source, np.ndarray) and are_vectors(source):
        raise InputError(
            f"An array of shape {source.shape} with rows of unit length holds vectors, not pixels. "
            "Pass the images themselves, or give vectors to add_vectors."
        )
    with blaming(source):
        return array_image(source) if isinstance(source, np.ndarray) else source


def refuse_url(path: str) -> None:
    if re.match(r"(?i)[a-z][a-z\d+]+://|https?:/|data:image/", path) and not os.path.exists(path):
        raise PhotoError(
            "it is a URL, and mmsearch downloads no photos. Fetch it first and pass its bytes, "
            "as in urllib.request.urlopen(url).read()."
        )


def as_shown(
    path: Path, metadata: Mapping[str, Any], seconds: float | None = None
) -> Path | Turned | VideoFrame:
    """What to decode for the photo at `path`, given what `read_metadata` said of it."""
    if seconds is not None:
        return VideoFrame(os.fspath(path), seconds)
    turn = metadata.get("sidecar_turn")
    return Turned(os.fspath(path), turn) if turn else path


def read_photo(source: ImageSource) -> bytes:
    """The bytes of a file or a stream. One over the size limit is refused unread."""
    with blaming(source), open_source(source) as stream:
        return stream.read()


def read_text(path: bytes) -> str:
    """Of a sidecar or a table."""
    with open(path, "rb") as file:
        return as_text(file.read(MAX_TEXT_BYTES))


def as_text(content: bytes) -> str:
    from bs4 import UnicodeDammit

    return (content and UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup) or ""


@contextmanager
def blaming(source: ImageSource) -> Iterator[None]:
    """Turn whatever goes wrong inside into a PhotoError that names `source`."""
    try:
        yield
    except Exception as error:  # decoders raise many unrelated types on damaged files
        name = getattr(source, "filename", None) or getattr(source, "name", None)
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
        named = isinstance(name, str) and name
        cause = _as_memory_error(error) or error
        raise PhotoError(reason_of(cause), name=name if named else "the image") from cause


def may_pass(error: BaseException | None) -> bool:
    """Whether the system failed and not the file: by too little memory, no permission or a bug."""
    if error is None:
        return False
    is_system = isinstance(error, (MemoryError, *_BUGS)) or bool(getattr(error, "errno", None))
    return is_system or may_pass(error.__cause__)


def reason_of(error: Exception) -> str:
    """The cause and the fix."""
    if isinstance(error, PhotoError):
        return error.reason
    if isinstance(error, PermissionError):
        return "permission denied. Give this user the right to read it."
    if isinstance(error, FileNotFoundError):
        return "it does not exist, or links to something that does not. Check the path."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror.lower()}. Check the path and its drive."
    if isinstance(error, _BUGS):
        return (
            f"mmsearch or a decoder has a bug ({type(error).__name__}: {_detail(error)}). "
            "Upgrade mmsearch, or report it. The file may be sound, and is tried again next time."
        )
    if isinstance(error, MemoryError):
        doubt = f", or it is damaged ({_detail(error.__cause__)})" if error.__cause__ else ""
        return f"there was not enough memory to decode it{doubt}. Try again with more memory."
    return (
        f"it is damaged or of an unusual kind ({_detail(error)}). Restore it, or save it as a JPEG."
    )


def _detail(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _as_memory_error(error: Exception) -> MemoryError | None:
    """Decoders report a lack of memory as damage: libjpeg's is a "broken data stream".

    So their word is not taken where it mentions memory, or while the process has little to spare.
    """
    if isinstance(error, PhotoError) or may_pass(error) and not isinstance(error, _BUGS):
        return None
    if not re.search(r"(?i)memory|bad_alloc|error -9\b", repr(error)) and _has_ample_memory():
        return None
    shortage = MemoryError()
    shortage.__cause__ = error
    return shortage


def _has_ample_memory() -> bool:
    try:
        mmap.mmap(-1, _AMPLE_BYTES, access=mmap.ACCESS_COPY).close()  # no page is touched
    except (OSError, MemoryError):
        return False
    return True


def _buffered(stream: BinaryIO) -> BinaryIO:
    buffer = io.BytesIO()
    while buffer.tell() <= MAX_FILE_BYTES and (block := stream.read(1 << 20)):
        buffer.write(block)
    return buffer


def _checked(stream: BinaryIO) -> BinaryIO:
    stream.seek(0, os.SEEK_END)
    _check_size(stream.tell())
    stream.seek(0)
    return stream


def _check_size(size: int) -> None:
    if size == 0:
        raise PhotoError("it is empty. Copy or download it again.")
    if size > MAX_FILE_BYTES:
        raise PhotoError(
            f"its {size / 1e6:,.0f} MB are over the limit of {MAX_FILE_BYTES / 1e6:,.0f} MB. "
            "Save a smaller copy."
        )
