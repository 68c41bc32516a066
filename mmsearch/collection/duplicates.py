"""Groups of copies: near vectors propose them, and their pixels confirm them."""

import filecmp
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np

from mmsearch.arguments import DUPLICATE_SIMILARITY
from mmsearch.catalog import photos
from mmsearch.catalog.database import CHUNK
from mmsearch.catalog.records import Photo
from mmsearch.catalog.view import CatalogView
from mmsearch.collection.clusters import ROUNDING, PairTest, cluster
from mmsearch.collection.listing import as_hits, read_present
from mmsearch.errors import InputError, PhotoError
from mmsearch.filters.sets import every_photo
from mmsearch.photos import likeness
from mmsearch.photos.source import ImageSource, as_shown
from mmsearch.results.hits import Hit, Hits
from mmsearch.runtime.iteration import chunks
from mmsearch.runtime.progress import progress_bar

Kind = Literal["exact", "copy", "unconfirmed", "similar"]
COMPARED = 4  # of the pictures whose sketches are nearest to one's own
PICTURES_KEPT = 32
CAMERA_FIELDS = ("camera", "latitude", "taken")  # which a copy that was saved again tends to lose


class Duplicates(Hits[Hit]):
    """A group of hits, the best first. A score is the cosine to that one.

    `kind` is "exact" for the same bytes, "copy" for the same picture resized or saved again,
    "unconfirmed" if one has no file to compare, and "similar" for other shots, as of a burst.

    >>> [group[1:] for group in photos.duplicates() if group.kind == "exact"]
    """

    def __init__(self, hits: Iterable[Hit], kind: Kind) -> None:
        super().__init__(hits)
        self.kind = kind

    def __repr__(self) -> str:
        return super().__repr__().replace("Hits:", f"Duplicates, {self.kind}:", 1)

    def _repr_html_(self) -> str:
        return _Groups([self])._repr_html_()


class _Groups(list[Duplicates]):
    """A list that a notebook draws."""

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return _Groups(found) if isinstance(place, slice) else found

    def _repr_html_(self) -> str:
        from mmsearch.display.grid import groups_html

        return groups_html([(group.kind, group) for group in self])


@dataclass
class _Group:
    members: list[Photo]
    kind: Kind
    source: ImageSource | None = None  # the first one's file
    sharpness: float = -1.0  # of that file, where it was measured


def find_duplicates(
    view: CatalogView, allowed: np.ndarray | None, similarity: Any, bursts: bool | None
) -> list[Duplicates]:
    if not (isinstance(similarity, Real) and 0 < float(similarity) <= 1):
        raise InputError(f"similarity must be above 0 and at most 1, not {similarity!r:.80}.")
    similarity = float(similarity)
    bursts = similarity < DUPLICATE_SIMILARITY if bursts is None else bursts
    numbers = every_photo(view) if allowed is None else allowed
    proposed = _near(view, numbers, similarity, widely=similarity <= DUPLICATE_SIMILARITY)
    found = []
    with progress_bar("Confirming", total=sum(map(len, proposed)), unit="photo") as bar:
        for alike in proposed:
            members = sorted(read_present(view, np.array(alike)), key=_original_first)
            stills = [photo for photo in members if not photo.is_video]
            groups = _confirmed(view, stills, similarity, bursts, bar.update)
            groups = _with_bursts(view, groups, similarity) if bursts else groups
            groups += _same_videos(view, [photo for photo in members if photo.is_video])
            bar.update(len(members) - len(stills))
            found += [group for group in groups if len(group.members) > 1]
    found.sort(key=lambda group: (-len(group.members), min(p.number for p in group.members)))
    return _Groups(_scored(view, group) for group in found)


def _near(
    view: CatalogView, numbers: np.ndarray, similarity: float, *, widely: bool = False
) -> list[list[int]]:
    """Sets of two or more photos that are joined by near vectors, or `widely` by resized ones."""
    same = defaultdict(list)  # equal vectors are compared once
    for chunk in chunks(numbers.tolist(), CHUNK):
        vectors = _vectors(view, chunk)
        sound = np.einsum("ij,ij->i", vectors, vectors) > 0.99
        for number, vector in zip(np.array(chunk)[sound].tolist(), vectors[sound], strict=True):
            same[hashlib.sha256(vector).digest()[:16]].append(number)
    if not same:
        return []
    firsts = np.array([each[0] for each in same.values()])
    resized = _resized(view, firsts) if widely else None
    labels = cluster(
        len(firsts), lambda at: _vectors(view, firsts[at].tolist()), similarity, resized
    )
    joined: dict[int, list[int]] = defaultdict(list)
    for label, each in zip(labels.tolist(), same.values(), strict=True):
        joined[label] += each
    return [each for each in joined.values() if len(each) > 1]


def _resized(view: CatalogView, numbers: np.ndarray) -> PairTest | None:
    """Whether two files have one shape and different sizes. A smaller copy's vector strays."""
    sides = np.full((len(numbers), 2), np.nan)
    for chunk in chunks(enumerate(numbers.tolist()), CHUNK):
        held = photos.by_number(view.database, [number for _, number in chunk])
        for place, number in chunk:
            if (photo := held.get(number)) and photo.file and not photo.is_video:
                sides[place] = [
                    photo.file_metadata.get(side) or np.nan for side in ("width", "height")
                ]
    widths, shapes = np.log(sides[:, 0]), np.log(sides[:, 0] / sides[:, 1])
    if np.isnan(widths).all():
        return None
    return lambda a, b: (abs(shapes[a] - shapes[b]) < 0.02) & (abs(widths[a] - widths[b]) > 0.1)


def _confirmed(
    view: CatalogView,
    members: list[Photo],
    similarity: float,
    bursts: bool,
    count: Callable[[int], object],
) -> list[_Group]:
    """Look-alikes, split into groups that are each one picture."""
    files, absent = _same_bytes(view, members)
    count(len(absent))
    if len(files) > 1:
        pictures = _Pictures(len(files), bursts)
        for group in files:
            try:
                pictures.add(group)
            except PhotoError:
                absent += group.members
            count(len(group.members))
        files = pictures.groups
    else:
        count(len(members) - len(absent))
    return _with_absent(view, files, absent, similarity) if absent else files


def _same_bytes(view: CatalogView, members: list[Photo]) -> tuple[list[_Group], list[Photo]]:
    """Groups of the files that are there, and the photos that have none."""
    roots, seen, absent = view.roots_of(members), set(), []
    groups: dict[int, _Group] = {}
    for photo in members:
        path, status = roots.path_of(photo), None
        with suppress(OSError):
            status = path.stat() if path else None
        if path is None or status is None or photo.file is None:
            absent.append(photo)
        elif (real := os.path.realpath(path)) not in seen:  # a link is no copy of its file
            seen.add(real)
            edited = (status.st_size, status.st_mtime_ns) != (photo.file.size, photo.file.mtime_ns)
            new = _Group([], "exact", as_shown(path, photo.file_metadata))
            groups.setdefault(photo.number if edited else photo.content, new).members.append(photo)
    return list(groups.values()), absent


def _same_videos(view: CatalogView, videos: list[Photo]) -> list[_Group]:
    """One frame proves nothing, and a video's fingerprint is of samples. So every byte counts."""
    groups, roots = _same_bytes(view, videos)[0], view.roots_of(videos)
    for group in groups:
        first, *others = (str(roots.path_of(photo)) for photo in group.members)
        group.kind = "unconfirmed"
        with suppress(OSError):
            if all(filecmp.cmp(first, other, shallow=False) for other in others):
                group.kind = "exact"
    return groups


class _Pictures:
    """Each file is compared with a group's first, so that no blurred copy links two pictures."""

    def __init__(self, most: int, measures_sharpness: bool) -> None:
        self.groups: list[_Group] = []
        self._measures_sharpness = measures_sharpness
        self._sketches = np.empty((most, likeness.SKETCH_SIDE**2), np.float32)
        self._squares = np.empty(most, np.float32)
        self._read: Callable[..., likeness.Picture]
        self._read = lru_cache(PICTURES_KEPT)(likeness.read_picture)

    def add(self, new: _Group) -> None:
        picture, known = self._read(new.source), len(self.groups)
        self._sketches[known] = sketch = picture.sketch()
        self._squares[known] = square = sketch @ sketch
        distances = self._squares[:known] + square - 2 * (self._sketches[:known] @ sketch)
        nearest = np.argsort(distances)[:COMPARED]
        for place in nearest[distances[nearest] <= likeness.SKETCH_TOLERANCE**2]:
            group = self.groups[place]
            if likeness.difference(self._read(group.source), picture) <= likeness.TOLERANCE:
                group.members += new.members
                group.kind = "copy"
                return
        if self._measures_sharpness:
            new.sharpness = picture.sharpness()
        self.groups.append(new)


def _with_absent(
    view: CatalogView, groups: list[_Group], absent: list[Photo], similarity: float
) -> list[_Group]:
    """Each set of photos without files joins the one group that is nearest, and never links two."""
    by_number = {photo.number: photo for photo in absent}
    sets = _near(view, np.array(list(by_number)), similarity)
    sets += [[number] for number in by_number.keys() - {n for each in sets for n in each}]
    if not groups:
        return [_Group([by_number[n] for n in numbers], "unconfirmed") for numbers in sets]
    owners = [group for group in groups for _ in group.members]
    known = _vectors(view, [photo.number for group in groups for photo in group.members])
    apart = []
    for numbers in sets:
        nearness = np.max([known @ vector for vector in _vectors(view, numbers)], axis=0)
        if nearness.max() >= similarity - ROUNDING:
            group = owners[nearness.argmax()]
        else:
            apart.append(group := _Group([], "unconfirmed"))
        group.members += [by_number[number] for number in numbers]
        group.kind = "unconfirmed"
    return groups + apart


def _with_bursts(view: CatalogView, groups: list[_Group], similarity: float) -> list[_Group]:
    """Pictures that are as similar become one group, the sharpest first."""
    if len(groups) < 2:
        return groups
    place_of = {photo.number: n for n, group in enumerate(groups) for photo in group.members}
    labels = np.arange(len(groups))
    for numbers in _near(view, np.array(list(place_of)), similarity):
        joined = labels[[place_of[number] for number in numbers]]
        labels[np.isin(labels, joined)] = joined[0]
    bursts = defaultdict(list)
    for label, group in sorted(zip(labels, groups, strict=True), key=lambda p: -p[1].sharpness):
        bursts[label].append(group)
    return [
        _Group([p for shot in shots for p in sorted(shot.members, key=_original_first)], "similar")
        if len(shots) > 1
        else shots[0]
        for shots in bursts.values()
    ]


def _scored(view: CatalogView, group: _Group) -> Duplicates:
    members = (
        group.members if group.kind == "similar" else sorted(group.members, key=_original_first)
    )
    vectors = _vectors(view, [photo.number for photo in members])
    return Duplicates(as_hits(view, members, (vectors @ vectors[0]).tolist()), group.kind)


def _original_first(photo: Photo) -> tuple[int, ...]:
    """By its pixels, what the camera recorded, its bytes, and a name without "copy" or "(2)"."""
    known, file = photo.file_metadata, photo.file
    size, name = (file.size, os.path.basename(file.path)) if file else (0, b"")
    recorded = sum(field in known for field in CAMERA_FIELDS)
    return (
        -known.get("width", 0) * known.get("height", 0),
        -recorded,
        -size,
        len(name),
        photo.number,
    )


def _vectors(view: CatalogView, numbers: list[int]) -> np.ndarray:
    """In that order, with zeros for a photo that has just gone."""
    found, vectors = photos.vectors(view.database, numbers, view.revision.dimension)
    places = {number: place for place, number in enumerate(numbers)}
    ordered = np.zeros((len(numbers), vectors.shape[1]), np.float32)
    ordered[[places[number] for number in found.tolist()]] = vectors
    return ordered
