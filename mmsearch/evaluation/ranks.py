"""Where the right answer stands for each query. A tie always counts against it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mmsearch.datasets.dataset import Dataset
from mmsearch.encoders.hub import sha256_of
from mmsearch.method import VISUAL, Terms
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import Ranking, shortlist
from mmsearch.ranking.rerank import Plan, rerank_photos, rerank_sentences
from mmsearch.runtime.progress import progress_bar

PAIRS_AT_ONCE = 1_000_000


DIRECTIONS = ("text_to_image", "image_to_text")
RESAMPLES = 2000


@dataclass(frozen=True)
class Ranks:
    """For each query, the rank from 1 of its first right answer, and what ranks first."""

    text_to_image: np.ndarray
    image_to_text: np.ndarray
    first_images: Iterable[int] = ()
    first_sentences: Iterable[int] = ()

    def table(self, ks: Sequence[int] = (1, 5, 10)) -> pd.DataFrame:
        rows = {way: figures(r, ks) for way in DIRECTIONS if len(r := getattr(self, way))}
        return pd.DataFrame.from_dict(rows, orient="index")


def figures(ranks: np.ndarray, ks: Sequence[int]) -> dict[str, float]:
    recalls = {f"R@{k}": 100 * float(np.mean(ranks <= k)) for k in ks}
    return recalls | {"Med r": float(np.median(ranks)), "Mean r": float(np.mean(ranks))}


def gains(
    ours: np.ndarray, theirs: np.ndarray, photos: np.ndarray, ks: Sequence[int]
) -> dict[str, float]:
    """Ours less theirs, with a paired 95% bootstrap interval.

    Each query's photo is given, and photos are resampled, since their captions hang together.
    """

    def differences(queries: np.ndarray | slice) -> np.ndarray:
        a, b = (list(figures(each[queries], ks).values()) for each in (ours, theirs))
        return np.subtract(a, b)

    group, random = np.unique(photos, return_inverse=True)[1], np.random.default_rng(0)
    count, every = group.max() + 1, np.arange(len(group))
    draws = (np.bincount(random.integers(count, size=count), None, count) for _ in range(RESAMPLES))
    resampled = [differences(every.repeat(times[group])) for times in draws]
    columns = zip(differences(every), *np.percentile(resampled, [2.5, 97.5], axis=0), strict=True)
    return {
        f"{name} {part}": float(value)
        for name, values in zip(figures(ours, ks), columns, strict=True)
        for part, value in zip(("gain", "gain low", "gain high"), values, strict=True)
    }


@dataclass(frozen=True)
class Queries:
    """Which sentences and which images ask. The gallery is always whole."""

    sentences: np.ndarray
    images: np.ndarray

    @classmethod
    def every(cls, images: int, sentences: int) -> "Queries":
        return cls(np.arange(sentences), np.arange(images))


def matrix_ranks(
    scores: np.ndarray, image_index: np.ndarray, queries: Queries | None = None
) -> Ranks:
    """Ranks by a matrix of [images, sentences]."""
    queries = queries or Queries.every(*scores.shape)
    right = scores[image_index, np.arange(len(image_index))]
    image_to_text, first_sentences = [], []
    for image in queries.images:
        own = image_index == image
        image_to_text.append(1 + np.sum(scores[image, ~own] >= right[own].max()))
        first_sentences.append(_first(scores[image], own))
    images = np.arange(len(scores))
    first_images = [_first(scores[:, n], images == image_index[n]) for n in queries.sentences]
    others = (np.array(each, int) for each in (image_to_text, first_images, first_sentences))
    return Ranks((scores >= right).sum(0)[queries.sentences], *others)


def _first(scores: np.ndarray, is_right: np.ndarray) -> int:
    best = np.flatnonzero(scores == scores.max())
    return best[is_right[best].argmin()]


def reranked_ranks(
    plan: Plan,
    data: Dataset,
    vectors: np.ndarray,
    visual: Terms,
    queries: Queries | None = None,
    *,
    text_alone: bool = False,
) -> Ranks:
    """Ranks in the order of a search. With `text_alone`, T alone orders the shortlist on I."""
    queries = queries or Queries.every(*visual[VISUAL].shape)
    images, sentences = visual[VISUAL].shape

    def listed(is_right: np.ndarray, cells: tuple[Any, Any]) -> Ranking:
        """Ties break by id, so a right answer's id is raised by the gallery's size."""
        ids = np.arange(len(is_right)) + len(is_right) * is_right
        return shortlist(ids, {name: term[cells] for name, term in visual.items()})

    def photos_for(asking: np.ndarray) -> list[Ranking]:
        lists = [listed(np.arange(images) == data.image_index[n], (..., n)) for n in asking]
        texts = [data.sentences[number] for number in asking]

        def subjects(ids: np.ndarray) -> list[Subject]:
            return [file_subject(data.images[number]) for number in ids % images]

        return rerank_photos(plan, texts, lists, lambda ids: vectors[ids % images], subjects)

    def sentences_for(asking: np.ndarray) -> list[Ranking]:
        lists = [listed(data.image_index == n, (n, ...)) for n in asking]

        @cache
        def subjects() -> list[Subject]:
            return [file_subject(data.images[number]) for number in asking]

        def texts(ids: np.ndarray) -> list[str]:
            return [data.sentences[number] for number in ids % sentences]

        return rerank_sentences(plan, vectors[asking], subjects, lists, texts)

    def ranks(
        rank: Callable[[np.ndarray], list[Ranking]], asking: np.ndarray, twins: np.ndarray
    ) -> np.ndarray:
        rankings = _in_batches(rank, asking, PAIRS_AT_ONCE // len(twins) + 1)
        orders = (_by_text(each) if text_alone else each.ids for each in rankings)
        found = [(_first_right(ids, twins), ids[0] % len(twins)) for ids in orders]
        return np.array(found, int).reshape(-1, 2).T

    to_image = ranks(photos_for, queries.sentences, twins_of([row.tobytes() for row in vectors]))
    to_text = ranks(sentences_for, queries.images, twins_of(data.sentences))
    return Ranks(to_image[0], to_text[0], to_image[1], to_text[1])


def file_subject(path: Path) -> Subject:
    return Subject(path, bytes.fromhex(sha256_of(path)))


def twins_of(items: Sequence[str] | Sequence[bytes]) -> np.ndarray:
    """For each item, the number of the first that equals it."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(item, number) for number, item in enumerate(items)])


def _in_batches(
    rank: Callable[[np.ndarray], list[Ranking]], asking: np.ndarray, size: int
) -> Iterator[Ranking]:
    with progress_bar("Ranking", total=len(asking), unit="query") as bar:
        for start in range(0, len(asking), size):
            rankings = rank(asking[start : start + size])
            bar.update(len(rankings))
            yield from rankings


def _by_text(ranking: Ranking) -> np.ndarray:
    depth = np.count_nonzero(~np.isnan(ranking.text_score))
    head = ranking.ids[:depth]
    return np.r_[head[np.lexsort((head, -ranking.text_score[:depth]))], ranking.ids[depth:]]


def _first_right(ids: np.ndarray, twins: np.ndarray) -> int:
    """Equal candidates tie even if rounding has parted them: each stands where the last does."""
    right, twin = ids >= len(twins), twins[ids % len(twins)]
    place = min(np.flatnonzero(twin == each)[-1] for each in twin[right])
    return 1 + int(np.count_nonzero(~right[: place + 1]))
