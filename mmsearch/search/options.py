"""The arguments of a search, checked."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from mmsearch.arguments import (
    Depth,
    Effort,
    as_list,
    check_choice,
    check_count,
    check_effort,
    check_sentences,
)
from mmsearch.errors import InputError
from mmsearch.filters.filter import Filter, parse_filter
from mmsearch.filters.sorting import Sort, check_sort
from mmsearch.results.hits import Hit
from mmsearch.results.ids import check_id

MAX_K = 1_000_000


@dataclass(frozen=True)
class Options:
    k: int | None
    offset: int
    effort: Effort
    rerank: Depth
    without: list[str]
    filter: Filter
    group_by: str | None
    min_confidence: float | None
    sort: Sort | None
    pixels_only: bool
    text_weight: float | None


def check_options(
    k: Any,
    offset: Any,
    effort: Effort,
    rerank: Depth,
    *,
    filter: Filter | None = None,
    without: Any = None,
    group_by: Any = None,
    min_confidence: Any = None,
    sort: Any = None,
    pixels_only: Any = False,
    text_weight: Any = None,
) -> Options:
    """Before the model loads, so that a mistake is reported at once."""
    check_effort(effort, rerank)
    check_choice("pixels_only", pixels_only, (False, True))
    if group_by is not None and not isinstance(group_by, str):
        raise InputError(f"group_by= takes the name of a field, not {group_by!r:.80}.")
    if min_confidence is not None and not (
        isinstance(min_confidence, Real) and 0 <= float(min_confidence) <= 1
    ):
        raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence!r:.80}.")
    return Options(
        None if k is None else check_count("k", k, most=MAX_K),
        check_count("offset", offset, least=0),
        effort,
        rerank,
        [] if without is None else check_sentences(without),
        filter or parse_filter(None, None, None),
        group_by,
        None if min_confidence is None else float(min_confidence),
        check_sort(sort),
        bool(pixels_only),
        text_weight,
    )


def check_query(
    query: Any, image: Any, like: list[Hit | str], vector: Any, min_confidence: Any
) -> list[str]:
    """The sentence in a list, which is empty in a search by example alone."""
    given = {"image=": image is not None, "like=": bool(like), "vector=": vector is not None}
    if len(examples := [name for name in given if given[name]]) > 1:
        raise InputError(f"Pass {examples[0]} or {examples[1]}, not both.")
    if isinstance(query, list | tuple):
        raise InputError("search takes one sentence. For several, use search_many.")
    if query is not None:
        return check_sentences([query])
    if not examples:
        raise InputError("There is nothing to search for. Pass words, image=, like= or vector=.")
    if min_confidence is not None:
        raise InputError("Only a sentence has a confidence. Leave min_confidence= out.")
    return []


def check_examples(hits: Any) -> list[Hit | str]:
    """Those of `like=` or `unlike=`. A hit stays one, since it may stand for a video's moment."""
    listed = [] if hits is None else as_list(hits)
    return [hit if isinstance(hit, Hit) else check_id(hit) for hit in listed]
