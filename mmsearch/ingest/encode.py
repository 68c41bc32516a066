"""Encode: read each file's metadata, and its pixels if the catalogue has no vector for them."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from mmsearch.catalog import photos
from mmsearch.catalog.database import Database
from mmsearch.catalog.fingerprint import Fingerprint, fingerprint, is_unchanged
from mmsearch.catalog.records import Photo, State
from mmsearch.catalog.roots import as_path, name_of
from mmsearch.errors import ModelError, PhotoError
from mmsearch.ingest.destination import Destination, commit_batches, worked_on
from mmsearch.ingest.diff import Change
from mmsearch.ingest.match import Matches
from mmsearch.ingest.report import Outcome
from mmsearch.photos.finding.files import PhotoFile
from mmsearch.photos.formats import is_video
from mmsearch.photos.metadata.merge import METADATA_VERSION, read_metadata
from mmsearch.photos.source import ImageSource, as_shown, may_pass
from mmsearch.photos.videos.reading import open_video
from mmsearch.photos.videos.scenes import scene_frames
from mmsearch.runtime.iteration import chunks, made_ahead, read_ahead

if TYPE_CHECKING:
    from mmsearch.encoders.base import ImageEncoder

Item = TypeVar("Item")
Read = TypeVar("Read")
TURN = "sidecar_turn"
UNREAD = 0  # in place of a metadata version: the next refresh reads it
TOLERANCE = 0.02  # of a vector's length, which half precision rounds
SAME_PICTURE = 0.98  # the cosine from which a frame adds nothing to an earlier one
CHANGED = "it changed while it was being added. Add it again."


class Picture(NamedTuple):
    """What the encoder made of a photo, or of one moment of a video."""

    vector: np.ndarray
    regions: bytes | None = None
    seconds: float | None = None


class Described(NamedTuple):
    """A file that is ready to be saved."""

    change: Change
    fingerprint: Fingerprint
    metadata: dict[str, Any]
    pictures: Sequence[Picture] = ()  # of a new content; a video's most typical comes first
    metadata_version: int = METADATA_VERSION
    is_final: bool = True  # if not, the file comes again once it is encoded


class Still(NamedTuple):
    file: Described
    pixels: np.ndarray


class Failure(NamedTuple):
    change: Change
    reason: str
    lasting: bool  # it would fail again until the file changes


@dataclass
class Batch:
    """What is committed together."""

    files: list[Described] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    states: dict[int, State] = field(default_factory=dict)  # this and the rest are as in Matches
    stale_skips: list[bytes] = field(default_factory=list)
    counts: Counter[Outcome] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.files) + len(self.failures)

    def extend(self, more: "Batch") -> None:
        self.files += more.files
        self.failures += more.failures
        self.states |= more.states
        self.stale_skips += more.stale_skips
        self.counts += more.counts


def encode(
    destination: Destination, matched: Iterable[Matches], cluster: str | None
) -> Generator[Batch, None, None]:
    """First all that needs no model, and then the rest."""
    database, waiting = destination.catalog.database, list[Change]()
    yield from commit_batches(_described(database, each, waiting) for each in matched)
    failures = []
    for change in waiting:  # what is tried at every refresh should not cost loading the model
        seconds = 0 if is_video(change.file.path) else None
        error = decoding_error(as_shown(as_path(change.file.path), {}, seconds))
        if error is None or not may_pass(error):
            break
        failures.append(_failure(change, error))
    yield Batch(failures=failures)
    yield from worked_on(destination, encode_files, waiting[len(failures) :], cluster, "Adding")


def encode_files(encoder: "ImageEncoder", changes: list[Change]) -> Generator[Batch, None, None]:
    """Only the first of several copies is encoded, so commit the batches in order."""
    seen: set[Fingerprint] = set()
    stills = (change for change in changes if not is_video(change.file.path))

    def gather(read: list[Still | Failure]) -> tuple[Batch, list[int], np.ndarray]:
        batch, fresh = Batch(), {}
        for result in read:
            if isinstance(result, Failure):
                batch.failures.append(result)
                continue
            if result.file.fingerprint not in seen:
                seen.add(result.file.fingerprint)
                fresh[len(batch.files)] = result.pixels
            batch.files.append(result.file)
        return batch, list(fresh), np.asarray(list(fresh.values()))

    # A GPU's batch is 38 MB, so even stacking it is done while the one before is encoded.
    gathered = map(gather, read_in_batches(encoder, partial(_read, encoder), stills))
    for batch, places, pixels in made_ahead(gathered):
        for place, picture in zip(places, encode_soundly(encoder, pixels), strict=True):
            batch.files[place] = Described(*batch.files[place][:3], [picture])
        yield batch
    for change in changes:
        if is_video(change.file.path):
            yield _encode_video(encoder, change, seen)


def read_in_batches(
    encoder: "ImageEncoder", read: Callable[[Item], Read], items: Iterable[Item]
) -> Iterator[list[Read]]:
    """On threads. A GPU's batch is shared out in runs, as each handover costs the caller time."""
    run = max(1, encoder.batch_size // 32)
    runs = encoder.batch_size // run
    done = read_ahead(lambda some: list(map(read, some)), chunks(items, run), ahead=2 * runs)
    return ([each for some in batch for each in some] for batch in chunks(done, runs))


def encode_soundly(
    encoder: "ImageEncoder", pixels: Sequence[np.ndarray] | np.ndarray
) -> list[Picture]:
    """Only vectors of unit length are stored. Damaged weights give zeros, or no numbers."""
    if not len(pixels):
        return []
    vectors, regions = encoder.encode_with_regions(np.asarray(pixels))
    if not are_sound(vectors).all():
        raise ModelError(
            f"The encoder {encoder.name} gave a vector that is not finite and of unit length, and "
            "it was not stored. Its weights may be damaged: delete them, so that they are "
            "downloaded again. Or try MMSEARCH_PRECISION=fp32, or device='cpu'."
        )
    rows = [None] * len(vectors) if regions is None else [row.tobytes() for row in regions]
    return list(map(Picture, vectors, rows))


def are_sound(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return abs(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) - 1) <= TOLERANCE


def decoding_error(source: ImageSource) -> PhotoError | None:
    """Try it without the model."""
    from mmsearch.photos.decoding.decode import load_image

    try:
        load_image(source, min_side=224)
    except PhotoError as error:
        return error
    return None


def _described(database: Database, matches: Matches, waiting: list[Change]) -> Batch:
    """With each file's metadata. A file that needs encoding goes to `waiting`."""
    batch = Batch([], [], dict(matches.states), list(matches.stale_skips), Counter(matches.counts))
    waiting += matches.strangers
    held = photos.by_number(database, [change.photo for change, _ in matches.known if change.photo])
    contents = photos.contents_like(database, {each.quick_hash for _, each in matches.known})
    stored = set(contents.values())
    for change, content in matches.known:
        old = held.get(change.photo or 0)
        own = contents.get(old.content) if old else None
        same = old if own and own.turned(None) == content else None
        metadata = _metadata(change.file, same)
        if metadata is not None and (shown := content.turned(metadata.get(TURN))) in stored:
            batch.files.append(Described(change, shown, metadata))
            continue
        if metadata is not None:
            waiting.append(change)
        if same and own:  # as it was, for now: a swap is committed whole, and cannot wait
            is_final = metadata is None
            batch.files.append(Described(change, own, same.file_metadata, (), UNREAD, is_final))
    return batch


def _metadata(file: PhotoFile, same: Photo | None) -> dict[str, Any] | None:
    """`same` has these very bytes. None if the file cannot be read now, and `same` was."""
    if same is None or same.file is None:
        return _read_metadata(file)
    old, twin = same.file, file.raw_twin and name_of(file.raw_twin)
    before = (name_of(old.path), old.sidecar, old.raw_twin)  # a name may hold a date
    now = (name_of(file.path), file.sidecar_stamp, twin)
    # A video's digest is of samples, which an edit of its tags may miss.
    if before == now and not same.is_video and old.metadata_version >= METADATA_VERSION:
        return same.file_metadata
    metadata = _read_metadata(file)
    return None if "width" in same.file_metadata.keys() - metadata.keys() else metadata


def _read_metadata(file: PhotoFile) -> dict[str, Any]:
    twin, sidecars = as_path(file.raw_twin) if file.raw_twin else None, map(as_path, file.sidecars)
    return read_metadata(as_path(file.path), *sidecars, raw_twin=twin, listed=file.listed)


def _read(encoder: "ImageEncoder", change: Change) -> Still | Failure:
    path, metadata = as_path(change.file.path), _read_metadata(change.file)
    try:
        pixels = encoder.prepare(as_shown(path, metadata))
        content = fingerprint(path).turned(metadata.get(TURN))
    except PhotoError as error:
        return _failure(change, error)
    if not is_unchanged(path, change.file):  # the vector and the digest could be of two versions
        return Failure(change, CHANGED, False)
    return Still(Described(change, content, metadata), pixels)


def _encode_video(encoder: "ImageEncoder", change: Change, seen: set[Fingerprint]) -> Batch:
    path, metadata = as_path(change.file.path), _read_metadata(change.file)
    try:
        content = fingerprint(path)
        moments = [] if content in seen else encode_moments(encoder, path)
    except PhotoError as error:
        return Batch(failures=[_failure(change, error)])
    if not is_unchanged(path, change.file):
        return Batch(failures=[Failure(change, CHANGED, False)])
    seen.add(content)
    return Batch([Described(change, content, metadata, moments)])


def encode_moments(encoder: "ImageEncoder", path: Path) -> list[Picture]:
    """The most typical first. Raises PhotoError."""

    def frames() -> Iterator[tuple[float, np.ndarray]]:
        """A generator of its own, so that an error of the model is not blamed on the file."""
        with open_video(path) as video:
            for seconds, image in scene_frames(video, video.duration(), encoder.decode_side):
                yield seconds, encoder.prepare(image)

    moments: list[Picture] = []
    # A keyframe is decoded on one core, so the others encode meanwhile.
    for batch in made_ahead(chunks(frames(), encoder.batch_size)):
        times, pixels = zip(*batch, strict=True)
        for seconds, picture in zip(times, encode_soundly(encoder, pixels), strict=True):
            if all(picture.vector @ earlier.vector < SAME_PICTURE for earlier in moments):
                moments.append(picture._replace(seconds=round(seconds, 3)))
    mean = np.mean([moment.vector for moment in moments], axis=0)
    return sorted(moments, key=lambda moment: -float(moment.vector @ mean))


def _failure(change: Change, error: PhotoError) -> Failure:
    lasting = not may_pass(error) and is_unchanged(change.file.path, change.file)
    return Failure(change, error.reason, lasting)
