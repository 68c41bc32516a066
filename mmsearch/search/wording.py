"""What a query's grammar says, whatever the library holds: filler, negation, and single words."""

import re
from dataclasses import dataclass

from mmsearch.catalog.words import split_words
from mmsearch.models.english import STOP_WORDS, is_everyday, word_set

ARTICLES = word_set("a an the")
SHORT_QUERY = 8  # words. A longer one describes a scene, and is read more cautiously.
LONGEST_UNWANTED = 4  # words

_PHOTOS = r"(?:photo|photograph|picture|pic|image|snapshot)"
_OWNER = r"(?:my|our|the)"
_LEADING_FILLER = re.compile(
    r"(?:please )?(?:(?:(?:show|find|get|give) me|find|(?:search|look|looking) for) )?"
    rf"(?:all (?:of )?{_OWNER} |all (?={_PHOTOS}))?"
    rf"(?:(?:(?:an?|some|any|{_OWNER}) )?"
    rf"(?:{_PHOTOS}s? (?:of|showing|containing|that shows?) |{_PHOTOS}s with (?!no ))"
    r"|(?:ein )?(?:fotos?|bild|bilder) (?:von|mit) |(?:un[ae]? )?(?:fotos?|photos?) d(?:[ei] |'))?",
    re.IGNORECASE,
)
# "Dog photos" asks for dogs, but "a man taking photos" and "a wall with pictures" mean the photos.
_TRAILING_FILLER = re.compile(rf"((?:\S+ ){{1,3}}){_PHOTOS}s?\W*", re.IGNORECASE)
_BEFORE_REAL_PHOTOS = (STOP_WORDS - word_set("my our")) | word_set(
    "take takes taking framed hanging holding viewing no"
)
_CONNECTORS = STOP_WORDS - ARTICLES - word_set("up down over under my our some")
_ONLY_FILLER = re.compile(rf"{_PHOTOS}s?|all|everything|anything|taken|shot")

_NEGATION = re.compile(
    r"(?:^|,? )(?:(?:but |and )?(?:without|except(?: for)?|excluding)"
    r"|(?:but|and|with) not?|not(?= (?:in|at|from|with) ))(?: any)? "
    r"|,? (?:ohne|sans|senza|zonder) |, not? "
    r"|(?<!\ba)(?<!\bthe)(?<!says)(?<!saying)(?<!reads)(?<!reading)(?<!sign) no (?=[^\W\d]+$)",
    re.IGNORECASE,
)
_BETWEEN_UNWANTED = re.compile(r",? (?:or|and|nor) (?:no |without )?|, (?:no )?", re.IGNORECASE)
_AFTER_UNWANTED = re.compile(r" (?=(?:on|in|at|is|are|near|by|under|\w{3,}ing) \S)", re.IGNORECASE)
_WORD = re.compile(r"\W*(.*?)(?:['\u2019]s)?(\W*)", re.DOTALL)


@dataclass(frozen=True)
class Word:
    """What stands between two spaces."""

    typed: str
    text: str  # without punctuation or a possessive's ending
    keys: tuple[str, ...]  # as the catalogue stores words
    ends_clause: bool

    @property
    def lower(self) -> str:
        return self.text.lower()

    @property
    def is_stop_word(self) -> bool:
        return self.lower in STOP_WORDS or not self.keys

    @property
    def is_unfamiliar(self) -> bool:
        """A name, a rare word, or one of another language."""
        return not self.is_stop_word and self.text.isalpha() and not is_everyday(self.text)

    @property
    def is_capitalised(self) -> bool:
        return self.text[:1].isupper()


def as_words(text: str) -> list[Word]:
    words = []
    for typed in text.split():
        parts = _WORD.fullmatch(typed)
        assert parts is not None
        words.append(Word(typed, parts[1], tuple(split_words(parts[1])), bool(parts[2])))
    return words


def as_text(words: list[Word]) -> str:
    return " ".join(word.typed for word in words)


def keys_of(words: list[Word]) -> list[str]:
    return [key for word in words for key in word.keys]


def without_filler(text: str) -> str:
    """From "show me photos of dogs" or "all my dog photos" to what is asked for."""
    spaced = " ".join(text.split())
    filler = _LEADING_FILLER.match(spaced)
    rest = spaced[filler.end() if filler else 0 :]
    found = _TRAILING_FILLER.fullmatch(rest)
    if found and _BEFORE_REAL_PHOTOS.isdisjoint(found[1].lower().split()[-1:]):
        rest = found[1].rstrip()
    return rest if rest != spaced and not is_only_filler(as_words(rest)) else text


def is_only_filler(words: list[Word]) -> bool:
    return all(word.is_stop_word or _ONLY_FILLER.fullmatch(word.lower) for word in words)


def tidied(words: list[Word]) -> str:
    """What is left when names and dates are taken out, without the words that joined them on."""
    while words and (words[-1].is_stop_word or words[-1].lower in ("taken", "shot")):
        words = words[:-1]
    while words and (words[0].lower in _CONNECTORS or not words[0].keys):
        words = words[1:]
    return without_filler(as_text(words).rstrip(",;"))


def split_negation(text: str) -> tuple[str, list[str]]:
    """What is wanted, and each thing that is not: "a bed with no cat or dog"."""
    found = _NEGATION.search(text)
    if found is None or text.count('"', 0, found.end()) % 2:
        return text, []
    wanted, (unwanted, *after) = (
        text[: found.start()],
        _AFTER_UNWANTED.split(text[found.end() :], 1),
    )
    things = [thing for thing in _BETWEEN_UNWANTED.split(unwanted) if split_words(thing)]
    if after and after[0].lower().rstrip(".") in ("in it", "on it", "in them", "on them"):
        after = []
    is_clear = not after or len(text.split()) <= SHORT_QUERY
    if not things or not is_clear or any(len(each.split()) > LONGEST_UNWANTED for each in things):
        return text, []
    return " ".join([wanted, *after]).strip(), things
