"""The arguments of a search, checked."""

from dataclasses import dataclass, field
from typing import Any

from mmsearch import arguments
from mmsearch.arguments import Depth, Effort, as_list, check_count, check_sentences
from mmsearch.errors import InputError
from mmsearch.filters.filter import Filter, parse_filter
from mmsearch.filters.sorting import check_sort
from mmsearch.results.hits import Hit
from mmsearch.results.ids import check_id

MAX_K = 1_000_000


@dataclass
class Options:
    """Making one checks it. Do so before the model loads, so that a mistake is reported at once."""

    k: int | None
    offset: int
    effort: Effort
    rerank: Depth
    filter: Filter = field(default_factory=lambda: parse_filter(None, None, None))
    without: Any = None  # becomes a list of sentences
    group_by: str | None = None
    min_confidence: float | None = None
    sort: Any = None  # becomes a Sort
    pixels_only: bool = False
    text_weight: float | None = None

    def __post_init__(self) -> None:
        arguments.check_effort(self.effort, self.rerank)
        arguments.check_choice("pixels_only", self.pixels_only, (False, True))
        if not isinstance(self.group_by, str | None):
            raise InputError(f"group_by= takes the name of a field, not {self.group_by!r:.80}.")
        self.k = None if self.k is None else check_count("k", self.k, most=MAX_K)
        self.offset = check_count("offset", self.offset, least=0)
        self.without = [] if self.without is None else check_sentences(self.without)
        self.min_confidence = arguments.check_confidence(self.min_confidence)
        self.sort = check_sort(self.sort)
        self.text_weight = arguments.check_text_weight(self.text_weight)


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
