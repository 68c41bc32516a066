"""The words and whole names that a photo is found by. They are stored: the format fixes them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any

from anyascii import anyascii

from mmsearch.photos.metadata.other_names import other_names

Fields = dict[str, Any]

PLACE_FIELDS = ("city", "region", "country", "areas")
TEXT_FIELDS = ("title", "description", "keywords", "people")  # of those that a file can have
READ_FIELD = "ocr_text"
LENGTH_CLASSES = (6, 128)  # words of read text: up to a sign, and up to a receipt
LONGEST_TEXT, LONGEST_NAME = 2000, 120  # characters
LONGEST_WORD = 64
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_LATIN = re.compile(r"(?=\w)[\u00c0-\u02bf\u1e00-\u1eff]")  # ł, ø and æ have no accent to drop
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# One change from letters to digits is a name and a number. More is a hash, and holds no words.
_NUMBERED = re.compile(r"(\D+)(\d+)|(\d+)(\D+)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_HAN = re.compile("[\u3400-\u9fff]")
_HANGUL = re.compile("[\uac00-\ud7a3]{2,}")
_YEAR = re.compile(r"(?<!\d)(?:18|19|20)\d\d(?!\d)")
_KIND_OF_REGION = re.compile(
    r"^the |^(state|province|region|canton) of | (state|province|region|prefecture|county)$", re.I
)


class Mark(StrEnum):
    """Starts a token that is not a word."""

    NAME = "§n"  # the whole of a file's name, or of another text of several words
    PERSON = "§h"  # a person's name, or one word of it
    PLACE = "§p"  # a city, region or country; alone, that the photo has one
    YEAR = "§y"  # in the folders or the texts of a photo that has no date
    READ = "§r"  # a word that OCR read, or two neighbours; alone, that it read any
    LENGTH = "§l"  # how many of LENGTH_CLASSES that text is longer than

    def token(self, words: Sequence[str]) -> str:
        return "·".join([self, *words])[:LONGEST_NAME]


def split_words(text: str) -> list[str]:
    """Without case, accents, leading zeros or a plural's s."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in letters if not unicodedata.category(c).startswith("M"))
        text = _LATIN.sub(lambda letter: "".join(filter(str.isalpha, anyascii(letter[0]))), text)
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


def texts_of(label: bytes, described: Fields, own: Fields) -> Iterator[tuple[str, str]]:
    """Each text that is searched, after the name of its field.

    `label` is the file's short path, `described` its metadata, and `own` the user's fields.
    """
    if label:
        *folders, name = label.decode(errors="replace").split("/")
        yield from (("folder", folder) for folder in folders)
        yield "file", name
    for field, value in (described | own).items():
        is_users = field in own and field != "taken"
        if is_users or field in TEXT_FIELDS or field in PLACE_FIELDS:
            for item in value if isinstance(value, list) else (value,):
                if isinstance(item, str) or (field in TEXT_FIELDS and isinstance(item, int)):
                    yield field, str(item)


@lru_cache(maxsize=1024)  # folders, places and keywords repeat
def tokens_of(field: str, text: str) -> tuple[str, ...]:
    if field in PLACE_FIELDS:  # only as a whole, or "turkey sandwich" would share a word with it
        names = (text,) if field == "areas" else (text, _KIND_OF_REGION.sub("", text))
        return Mark.PLACE.value, *(Mark.PLACE.token(split_words(name)) for name in names)
    text = (text.rpartition(".")[0] or text) if field == "file" else text[:LONGEST_TEXT]
    words = split_words(text)
    tokens = [*words, *_parts_of_words(text)]
    if field == "people":
        tokens += [Mark.PERSON.token(name) for name in (words, *zip(words))]
    elif len(words) > (field != "file") and field != "description" and len(text) < LONGEST_NAME:
        tokens.append(Mark.NAME.token(words))
    return tuple(tokens)


def place_meanings(places: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """For the token of each other name of these places, the tokens that their photos have.

    `places` has the values of each of PLACE_FIELDS. Other names are too many to store.
    """
    meanings = defaultdict(set)
    for field, names in places.items():
        for name in names:
            own = Mark.PLACE.token(split_words(name))
            for other in other_names(field, name, places.get("country", ())):
                for token in tokens_of.__wrapped__(field, other)[1:]:
                    meanings[token].add(own)
    meanings.pop(Mark.PLACE.value, None)
    return dict(meanings)


def words_of(label: bytes, described: Fields, own: Fields) -> str:
    """What the table `words` holds for a photo."""
    tokens: list[str] = []
    is_undated = "taken" not in described and "taken" not in own
    for field, text in texts_of(label, described, own):
        tokens += tokens_of(field, text)
        if is_undated and field != "file":  # a camera's counter is no year
            tokens += (Mark.YEAR.token([year]) for year in _YEAR.findall(text))
    if read := described.get(READ_FIELD):
        tokens += read_tokens(read)
    return " ".join(dict.fromkeys(tokens))


def read_tokens(text: str) -> list[str]:
    """Apart from the other words, since a page of text has many more and they mean less."""
    words = split_words(text)
    singles = (Mark.READ.token([word]) for word in (*words, *_parts_of_words(text)))
    length = Mark.LENGTH.token([str(sum(len(words) > each for each in LENGTH_CLASSES))])
    return [Mark.READ.value, length, *singles, *map(Mark.READ.token, pairwise(words))]


def _parts_of_words(text: str) -> list[str]:
    """RomeTrip is also found by rome, Han by one character, and a Korean compound by its start."""
    spaced = _CAMEL_HUMP.sub(" ", text)
    parts = [] if spaced == text else split_words(spaced)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        parts += _HAN.findall(text)
        for word in _HANGUL.findall(text):
            parts += (word[:end] for end in range(1, min(len(word), LONGEST_WORD)))
    return parts


def _stem(word: str) -> str:
    if word.isdigit():
        word = word.lstrip("0") or "0"
    elif len(word) > 3 and word[-1] == "s" and word[-2] != "s":
        word = word[:-1]
    return word[:LONGEST_WORD]
