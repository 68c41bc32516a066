"""The arguments of a search, checked."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from mmsearch.arguments import Depth, Effort, check_count, check_effort, check_sentences
from mmsearch.errors import InputError
from mmsearch.search.filters import Filter, parse_filter

MAX_K = 1_000_000


@dataclass(frozen=True)
class Options:
    k: int
    offset: int
    effort: Effort
    rerank: Depth
    without: list[str]
    filter: Filter
    group_by: str | None
    min_confidence: float | None


def check_options(
    k: Any,
    offset: Any,
    effort: Effort,
    rerank: Depth,
    without: Any = None,
    folder: Any = None,
    taken: Any = None,
    where: Any = None,
    group_by: Any = None,
    min_confidence: Any = None,
) -> Options:
    """Before the model loads, so that a mistake is reported at once."""
    check_effort(effort, rerank)
    if group_by is not None and not isinstance(group_by, str):
        raise InputError(f"group_by= takes the name of a field, not {group_by!r:.80}.")
    if min_confidence is not None and not (
        isinstance(min_confidence, Real) and 0 <= float(min_confidence) <= 1
    ):
        raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence!r:.80}.")
    return Options(
        check_count("k", k, most=MAX_K),
        check_count("offset", offset, least=0),
        effort,
        rerank,
        [] if without is None else check_sentences(without),
        parse_filter(folder, taken, where),
        group_by,
        None if min_confidence is None else float(min_confidence),
    )


def check_query(query: Any, image: Any, like: Any, min_confidence: Any) -> list[str]:
    """The sentence in a list, which is empty in a search by image alone."""
    if image is not None and like is not None:
        raise InputError("Pass image= or like=, not both.")
    if isinstance(query, list | tuple):
        raise InputError("search takes one sentence. For several, use search_many.")
    if query is not None:
        return check_sentences([query])
    if image is None and like is None:
        raise InputError("There is nothing to search for. Pass a sentence, image= or like=.")
    if min_confidence is not None:
        raise InputError("Only a sentence has a confidence. Leave min_confidence= out.")
    return []
