"""What a search returns."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from mmsearch.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from mmsearch.results.copying import Copies

Score = float | Any  # None only from `get`, and a search's hits should need no check for that
SHOWN_IN_REPR = 20
_SURROGATE = re.compile("[\ud800-\udfff]")
NOT_COLUMNS = ("metadata", "terms", "matched")
OPTIONAL_COLUMNS = ("seconds", "box", "added")  # where a hit has one; a user's field keeps its name
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Hit:
    """One photo found. Higher scores are better, and a term that was not computed is None.

    >>> hit = photos.search("a dog")[0]
    >>> hit.path, hit.score, hit.metadata.get("taken")
    """

    id: str
    path: Path | None  # None if it was not added from a file
    metadata: dict[str, Any] = field(hash=False)
    score: Score
    text_score: float | None  # T, how much likelier the photo makes the sentence
    visual_score: Score  # I; the cosine, in a search by image
    confidence: float | None = None  # from 0 to 1, that it really matches the sentence
    terms: dict[str, float] = field(default_factory=dict, hash=False)  # they sum to the score
    matched: dict[str, str] = field(default_factory=dict, hash=False)  # by field, what matched
    seconds: float | None = None  # how far into a video; None for a photo
    box: Box | None = None  # the thing's (left, top, right, bottom), in shares of the photo
    added: str | None = field(default=None, compare=False)  # when it entered the collection

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_read_vectors": None}  # a connection stays with its process

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`.

        >>> photos.search("a dog")[0].to_dict()["path"]
        """
        values = {each.name: deepcopy(getattr(self, each.name)) for each in fields(self)}
        return values | {"path": self.path and str(self.path), "box": self.box and list(self.box)}

    @property
    def thumbnail(self) -> bytes | None:
        """A small JPEG of a video's moment, or of an image added with `thumbnails=True`.

        >>> hit.thumbnail
        """
        if self.seconds is not None:
            from mmsearch.display.thumbnails import thumbnail_of

            return thumbnail_of(self)
        return vars(self).get("thumbnail")  # not a field, so that it stays out of tables and JSON

    def _repr_html_(self) -> str | None:
        return Hits([self])._repr_html_()


@dataclass(frozen=True)
class SentenceHit:
    """One sentence found for a photo.

    >>> photos.search_sentences("dog.jpg")[0].text
    """

    text: str
    score: float
    text_score: float | None
    visual_score: float


Found = TypeVar("Found", Hit, SentenceHit)


class Hits(Sequence[Found]):
    """Hits, best first. A notebook shows photos as a grid.

    `reading` says in one line how the query was read, if it was more than a description.

    >>> hits = photos.search("a dog")
    >>> [hit.path for hit in hits[:3]]
    """

    def __init__(
        self, hits: Iterable[Found] = (), kind: type = Hit, *, reading: str | None = None
    ) -> None:
        self._hits: list[Found] = list(hits)
        self._kind = kind
        self.reading = reading
        self._read_vectors: Callable[[list[Any]], np.ndarray] | None  # tells an empty slice's width
        self._read_vectors = vars(self._hits[0]).get("_read_vectors") if self._hits else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_read_vectors": None}

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, place: int) -> Found: ...
    @overload
    def __getitem__(self, place: slice) -> "Hits[Found]": ...
    def __getitem__(self, place: int | slice) -> "Found | Hits[Found]":
        if isinstance(place, slice):
            part = Hits(self._hits[place], self._kind, reading=self.reading)
            part._read_vectors = self._read_vectors
            return part
        return self._hits[place]

    def __add__(self, other: Iterable[Found]) -> "Hits[Found]":
        return Hits(self._hits + list(other), self._kind)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hits | list | tuple) and self._hits == list(other)

    def __repr__(self) -> str:
        from mmsearch.display.text import clock, printable

        lines = [f"<mmsearch.Hits: {len(self)}>"]
        if self.reading:
            lines.append(printable(self.reading))
        for hit in self._hits[:SHOWN_IN_REPR]:
            name = hit.text if isinstance(hit, SentenceHit) else hit.path or hit.id
            score = "" if hit.score is None else f"{hit.score:.3f}"
            at = (
                ""
                if (seconds := getattr(hit, "seconds", None)) is None
                else f" at {clock(seconds)}"
            )
            lines.append(f"{score:>9}  {printable(name)}{at}")
        return "\n".join(lines + ["      ..."] * (len(self) > SHOWN_IN_REPR))

    def _repr_html_(self) -> str | None:
        from mmsearch.display.grid import grid_html

        photos: Any = self._hits
        return grid_html(photos, self.reading) if self._kind is Hit else None

    def to_pandas(self) -> "pd.DataFrame":
        """One row a hit, with a column for each score and each field of the metadata.

        >>> photos.search("a dog").to_pandas()[["path", "score"]]
        """
        left_out = NOT_COLUMNS + OPTIONAL_COLUMNS
        names = [each.name for each in fields(self._kind) if each.name not in left_out]
        rows = [[getattr(hit, name) for name in names] for hit in self]
        table = as_table(names, rows, [getattr(hit, "metadata", {}) for hit in self])
        for name in OPTIONAL_COLUMNS:
            values = [getattr(hit, name, None) for hit in self]
            if any(each is not None for each in values):
                table[f"hit.{name}" if name in table else name] = values
        return table

    def vectors(self) -> "np.ndarray":
        """Their vectors as `add_vectors` takes them, read from the collection now.

        >>> photos.search("a dog").vectors().shape
        """
        import numpy as np

        runs = groupby(self._hits, lambda hit: vars(hit).get("_read_vectors"))
        blocks = []
        for read, hits in runs if self._hits else [(self._read_vectors, [])]:
            if read is None and self._hits:
                raise InputError(
                    "Only photos that came straight from a collection have vectors. For hits "
                    "that were pickled, call photos.get(hits).vectors()."
                )
            blocks.append(read(list(hits)) if read else np.empty((0, 0), np.float32))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def copy_to(self, folder: str | os.PathLike[str], *, link: bool = False) -> "Copies":
        """Copy the hits' files into a folder, or `link` to them, and return the folder's files.

        No file is overwritten, and none that the folder has is copied again. `new` counts the rest.

        >>> photos.search("a dog", k=3).copy_to("album").new
        """
        from mmsearch.results.copying import copy_files

        return copy_files([getattr(hit, "path", None) for hit in self], folder, link)


def as_table(
    names: list[str], rows: list[list[Any]], metadata: list[dict[str, Any]]
) -> "pd.DataFrame":
    """A field that has the name of a column becomes `metadata.<name>`."""
    import pandas as pd

    columns = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    for name in dict.fromkeys(name for each in metadata for name in each):
        column = f"metadata.{name}" if name in names else name
        columns[column] = [each.get(name) for each in metadata]
    if "path" in names:
        columns["path"] = [path and str(path) for path in columns["path"]]
    table = pd.DataFrame(
        {
            place: pd.Series(values, dtype=object if name == "path" else _dtype(values))
            for place, (name, values) in enumerate(columns.items())
        }
    )
    return table.set_axis(pd.Index(list(columns), dtype=_dtype(list(columns))), axis="columns")


def _dtype(values: list[Any]) -> type | None:
    """Objects, where pandas would round a whole number, or refuse text that is not UTF-8."""
    kinds = set(map(type, values))
    rounded = int in kinds and len(kinds) > 1
    if rounded and any(type(each) is int and abs(each) > 2**53 for each in values):
        return object
    texts = "".join(each for each in values if type(each) is str) if str in kinds else ""
    return object if not texts.isascii() and _SURROGATE.search(texts) else None
