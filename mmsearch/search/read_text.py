"""Which photos have a query's words in the text that OCR read in them.

A page has hundreds of everyday words by chance. So those count for less the longer the text is and
the more texts have them, while a code or a rare name counts in full.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import Mark, split_words
from mmsearch.filters.sets import every_photo, without
from mmsearch.ranking.words import Kind, Match
from mmsearch.search.conditions import having
from mmsearch.search.keywords import is_code, telling_keys
from mmsearch.search.wording import Word, as_words

CODE = 0.5  # the share of a name; a file or a title with that code comes first
FEW_WORDS = 4  # more than these describe a scene, even if one of them is unfamiliar
FEW_TEXTS = 3  # everyday words that more texts have count for less
SHARE_BY_LENGTH = (1, 0.7, 0.3)  # for each of the catalogue's LENGTH_CLASSES, and beyond


def in_read_text(view: CatalogView, text: str) -> list[Match]:
    """The strongest first."""
    keys = telling_keys(text)
    if not keys or not len(having(view, Mark.READ)):
        return []
    words = [word for word in as_words(text) if not set(word.keys).isdisjoint(keys)]
    rare = [word for word in words if word.is_unfamiliar or is_code(word.text)]
    tokens = _tokens(words)
    found = having(view, *tokens)
    if any(is_code(word.text) for word in rare):
        matches = [Match(found, CODE, Kind.NAME, confidence=1)]
    elif rare and len(words) <= FEW_WORDS:
        matches = [Match(found, 1, Kind.NAME_OR_WORD)]
    else:
        matches = _everyday(view, text, tokens) if len(found) else []
    if rare and len(rare) < len(words) <= FEW_WORDS:  # "a receipt from Kowalczyk"
        matches.append(Match(having(view, *_tokens(rare)), 1, Kind.CONDITION))
    return [match for match in matches if len(match.numbers)]


class Pages(NamedTuple):
    """The photos with more read text than a sign has, and all the rest."""

    numbers: np.ndarray
    others: np.ndarray


def pages_in(view: CatalogView) -> Pages | None:
    def find() -> Pages | None:
        numbers = without(having(view, Mark.READ), having(view, _length(0)))
        return Pages(numbers, without(every_photo(view), numbers)) if len(numbers) else None

    return view.remembered(("pages",), find)


def matching_lines(read: str, tokens: frozenset[str], most: int = 3) -> list[str]:
    """Those with most of the query's words, in their order in the text."""
    lines = read.splitlines()
    counts = [len(tokens.intersection(split_words(line))) for line in lines]
    best = sorted(range(len(lines)), key=lambda place: -counts[place])[:most]
    return [lines[place] for place in sorted(best) if counts[place]]


def _everyday(view: CatalogView, text: str, tokens: list[str]) -> list[Match]:
    rarity = min(1, FEW_TEXTS / len(having(view, *tokens)))
    matches = [
        Match(having(view, *tokens, _length(n)), share * rarity, Kind.PAGE if n else Kind.READ)
        for n, share in enumerate(SHARE_BY_LENGTH)
    ]
    if len(phrase := split_words(text)) > FEW_WORDS:  # a quotation
        quoted = having(view, *map(Mark.READ.token, pairwise(phrase)))
        matches.insert(0, Match(quoted, 1, Kind.READ))
    return matches


def _length(length_class: int) -> str:
    return Mark.LENGTH.token([str(length_class)])


def _tokens(words: Sequence[Word]) -> list[str]:
    """The parts of 23.45 or of LH1234 must be neighbours."""
    groups = (pairwise(word.keys) if len(word.keys) > 1 else [word.keys] for word in words)
    return list(dict.fromkeys(Mark.READ.token(keys) for group in groups for keys in group))
