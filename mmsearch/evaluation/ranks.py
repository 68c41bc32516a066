"""Where the right answer stands for each query. A tie always counts against it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from mmsearch.datasets.dataset import Dataset
from mmsearch.encoders.hub import sha256_of
from mmsearch.ranking.looks import Subject
from mmsearch.ranking.ranking import Ranking, shortlist
from mmsearch.ranking.rerank import Plan, rerank_photos, rerank_sentences
from mmsearch.runtime.progress import progress_bar

PAIRS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Ranks:
    """For each query, the rank from 1 of its first right answer."""

    text_to_image: np.ndarray
    image_to_text: np.ndarray

    def table(self, ks: Sequence[int] = (1, 5, 10)) -> pd.DataFrame:
        rows = {
            name: {f"R@{k}": 100 * np.mean(ranks <= k) for k in ks}
            | {"Med r": np.median(ranks), "Mean r": np.mean(ranks)}
            for name, ranks in vars(self).items()
            if len(ranks)
        }
        return pd.DataFrame.from_dict(rows, orient="index")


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
    image_to_text = []
    for image in queries.images:
        own = image_index == image
        image_to_text.append(1 + np.sum(scores[image, ~own] >= right[own].max()))
    return Ranks((scores >= right).sum(0)[queries.sentences], np.array(image_to_text, int))


def reranked_ranks(
    plan: Plan,
    data: Dataset,
    vectors: np.ndarray,
    visual: np.ndarray,
    queries: Queries | None = None,
    *,
    text_alone: bool = False,
) -> Ranks:
    """Ranks in the order of a search. With `text_alone`, T alone orders the shortlist on I."""
    queries = queries or Queries.every(*visual.shape)
    images, sentences = visual.shape

    # Ties break by id, so a right answer's id is raised by the gallery's size: it comes last.
    def photos_for(asking: np.ndarray) -> list[Ranking]:
        right = np.arange(images) == data.image_index[asking, None]
        lists = list(map(shortlist, np.arange(images) + images * right, visual[:, asking].T))
        texts = [data.sentences[number] for number in asking]

        def subjects(ids: np.ndarray) -> list[Subject]:
            return [file_subject(data.images[number]) for number in ids % images]

        return rerank_photos(plan, texts, lists, lambda ids: vectors[ids % images], subjects)

    def sentences_for(asking: np.ndarray) -> list[Ranking]:
        right = data.image_index == asking[:, None]
        lists = list(map(shortlist, np.arange(sentences) + sentences * right, visual[asking]))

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
        return np.array([_first_right(ids, twins) for ids in orders], int)

    return Ranks(
        ranks(photos_for, queries.sentences, twins_of([row.tobytes() for row in vectors])),
        ranks(sentences_for, queries.images, twins_of(data.sentences)),
    )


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
