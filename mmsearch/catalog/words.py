"""The words of a photo's name, folders, title and keywords, and the photos that have them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mmsearch.catalog.database import Database

LONGEST_WORD = 64
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# One change from letters to digits is a name and a number. More is a hash, and holds no words.
_NUMBERED = re.compile(r"(\D+)(\d+)|(\d+)(\D+)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def split_words(text: str) -> list[str]:
    """Without case, accents, leading zeros or a plural's s. Stored, so it is part of the format."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in letters if not unicodedata.category(c).startswith("M"))
        text = unicodedata.normalize("NFC", text)
    found = []
    for word in _WORD.findall(text.casefold()):
        if not word.isascii() and _IS_UNSPACED.match(word):
            found += [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        elif word.isalpha() or word.isdigit() or not (parts := _NUMBERED.fullmatch(word)):
            found.append(_stem(word))
        else:
            found += [_stem(part) for part in parts.groups() if part]
    return list(filter(str.isalnum, found))


def words_of(label: bytes, metadata: Mapping[str, Any]) -> str:
    """What the table holds for a photo."""
    folder, _, name = label.rpartition(b"/")
    texts = [(name.rpartition(b".")[0] or name).decode(errors="replace")]
    for field in ("title", "keywords"):
        value = metadata.get(field)
        if value is not None:
            texts += map(str, value) if isinstance(value, list) else [str(value)]
    return f"{_folder_words(folder)} {_with_humps(' '.join(texts))}".strip()


def with_words(database: Database, wanted: Sequence[str]) -> np.ndarray:
    """The photos that have all of these words, in order."""
    return np.sort(database.numbers(database.with_words, wanted=" ".join(wanted)))


@lru_cache(maxsize=256)
def _folder_words(folder: bytes) -> str:
    return _with_humps(folder.decode(errors="replace"))


def _with_humps(text: str) -> str:
    """RomeTrip is found by rometrip, and by rome."""
    spaced = _CAMEL_HUMP.sub(" ", text)
    return " ".join(split_words(text if spaced == text else f"{text} {spaced}"))


def _stem(word: str) -> str:
    if word.isdigit():
        word = word.lstrip("0") or "0"
    elif len(word) > 3 and word[-1] == "s" and word[-2] != "s":
        word = word[:-1]
    return word[:LONGEST_WORD]
