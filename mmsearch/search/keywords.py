"""Which photos have a query's words, names, places and dates, and how much of the query that is."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import Mark, split_words
from mmsearch.filters.sets import among, distinct
from mmsearch.models.english import STOP_WORDS
from mmsearch.photos import formats
from mmsearch.ranking.words import Kind, Match
from mmsearch.search.conditions import NOBODY, Condition, having, having_any, place_tokens
from mmsearch.search.wording import as_words, keys_of

MAX_WORDS = 24
LEAST_SHARE = 0.3  # of a query's words, by rarity. Less is chance.
LIKELY = 0.7  # of a condition, which a folder or a text meets in place of the field
LESSER_NAME = 0.6  # all the words of a name, where another photo may have exactly that name
BESIDE_CONDITIONS = 0.1  # the weight of the other words, where a query has conditions

_SAY_NOTHING = frozenset(
    split_words(f"{' '.join(STOP_WORDS)} photo photograph picture pic image img dsc dcim copy")
)


def whole_names(view: CatalogView, texts: Sequence[str]) -> list[Match]:
    """The photos whose file, folder, title or keyword is one of these texts, word for word."""
    return _matches(having_any(view, whole_tokens(texts)), 1, Kind.NAME, confidence=1)


def whole_tokens(texts: Sequence[str]) -> tuple[str, ...]:
    """One word is a whole name only with a file's suffix, since "dog" may mean any dog."""
    stems = ((split_words(stem), has_suffix) for stem, has_suffix in map(_without_suffix, texts))
    return tuple({Mark.NAME.token(keys) for keys, suffix in stems if len(keys) > (not suffix)})


def every_word(view: CatalogView, text: str) -> list[Match]:
    """The photos that have all the words of the text that tell anything, wherever they stand."""
    words = as_words(_without_suffix(text)[0])
    telling = [word for word in words if telling_keys(word.text)]
    unfamiliar = [word.is_unfamiliar or is_code(word.text) for word in telling]
    numbers = _having_all(view, text)
    if any(unfamiliar) and not all(unfamiliar):  # "Cat Stevens"
        return _matches(numbers, LESSER_NAME, Kind.NAME, confidence=1)
    if any(unfamiliar) or (telling and len(having_any(view, name_tokens(text)))):
        return _matches(numbers, 1, Kind.NAME_OR_WORD)
    return _matches(numbers, _rarity(view, len(numbers)), Kind.WORD)


def some_words(view: CatalogView, text: str) -> list[Match]:
    """By their share of the text's words, of which a rare one weighs more."""
    keys = telling_keys(text)
    if len(keys) < 2:
        return []
    # A number alone means nothing: "Boeing 747" shares no word with IMG_0747.
    found = [NOBODY if key.isdigit() else having(view, key) for key in keys]
    count = view.revision.photo_count
    weights = [math.log(1 + count / max(len(each), 1)) for each in found]
    parts = [(n, w * _rarity(view, len(n))) for n, w in zip(found, weights, strict=True)]
    return _by_share(parts, sum(weights), Kind.WORD, LEAST_SHARE)


def meeting(view: CatalogView, conditions: Sequence[Condition], subject: str | None) -> list[Match]:
    """By their share of the conditions. Without a `subject`, those are the whole query."""
    parts = [(each.sure, 1.0) for each in conditions]
    parts += [(each.likely, LIKELY) for each in conditions]
    whole = float(len(conditions))
    if subject is not None and len(named := _having_all(view, subject)):
        parts.append((named, BESIDE_CONDITIONS))
        whole += BESIDE_CONDITIONS
    return _by_share(parts, whole, Kind.NAME if subject is None else Kind.CONDITION, LEAST_SHARE)


def apart(matches: Sequence[Match]) -> list[Match]:
    """With each photo in only the first match that has it."""
    kept: list[Match] = []
    for match in matches:
        numbers = match.numbers
        for earlier in kept:
            numbers = numbers[~among(numbers, earlier.numbers)]
        kept += [replace(match, numbers=numbers)] if len(numbers) else []
    return kept


def telling_keys(text: str) -> list[str]:
    words = as_words(_without_suffix(text)[0])
    if len(words) > 1 and words[0].text.isdigit() and len(words[0].text) <= 2:
        words = words[1:]  # "2 dogs" counts them
    keys = [key for key in dict.fromkeys(keys_of(words)) if key not in _SAY_NOTHING]
    return [key for key in keys if len(key) > 1 or not "a" <= key <= "z"][:MAX_WORDS]


def name_tokens(text: str) -> tuple[str, ...]:
    """Those of the place and of the person whose whole name the text may be."""
    keys = keys_of(as_words(text))
    return (*place_tokens(keys), Mark.PERSON.token(keys)) if keys else ()


def _having_all(view: CatalogView, text: str) -> np.ndarray:
    keys = telling_keys(text)
    worded = having(view, *keys) if keys else NOBODY
    return distinct(np.concatenate([worded, having_any(view, name_tokens(text))]))


def is_code(word: str) -> bool:
    """A bare number, a hash or a product's code. What a camera's IMG_2019 tells is only 2019."""
    has_digit = any(map(str.isdigit, word))
    return has_digit and len(word) > 2 and _SAY_NOTHING.isdisjoint(split_words(word))


def _without_suffix(text: str) -> tuple[str, bool]:
    stem, _, suffix = text.strip().rpartition(".")
    is_file = stem and suffix.lower().encode() in formats.PHOTOS | formats.VIDEOS
    return (stem, True) if is_file else (text, False)


def _rarity(view: CatalogView, photos: int) -> float:
    """1 for a word that up to a tenth of the library has, and near 0 for one that all have."""
    return min(1, math.log10((view.revision.photo_count + 100) / max(photos, 1)))


def _matches(numbers: np.ndarray, share: float, kind: Kind, confidence: float = 0) -> list[Match]:
    return [Match(numbers, share, kind, confidence)] if len(numbers) and share > 0 else []


def _by_share(
    parts: list[tuple[np.ndarray, float]], whole: float, kind: Kind, least: float
) -> list[Match]:
    """Each part is some photos and the weight that they have. Shares are rounded to tenths."""
    if sum(weight for numbers, weight in parts if len(numbers)) < least * whole:
        return []
    together = np.concatenate([numbers for numbers, _ in parts])
    numbers = distinct(together)
    weights = np.repeat([weight for _, weight in parts], [len(each) for each, _ in parts])
    tenths = np.floor(10 * np.bincount(np.searchsorted(numbers, together), weights) / whole + 1e-6)
    levels = [level for level in np.unique(tenths)[::-1].tolist() if level >= 10 * least]
    return [Match(numbers[tenths == level], level / 10, kind) for level in levels]
