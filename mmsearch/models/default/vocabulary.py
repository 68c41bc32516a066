"""The shipped model's words, and what it gives the text encoder: a bare phrase, or a sentence."""

import re
import unicodedata

from mmsearch.models.english import singular, word_set

BOUNDARY, UNKNOWN = 0, 1
MARKS = ["<s>", "<unknown>"]
MAX_WORDS = 50  # about what the encoder reads
PHRASE_WORDS = 2
_ARTICLES = word_set("a an the some my our ein eine einen einem un une una")
_COUNTS = word_set("two three four five six seven eight nine ten many several few both")

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")


def split_words(sentence: str) -> list[str]:
    """Lower-case words, without punctuation."""
    plain = unicodedata.normalize("NFKC", sentence).lower().replace("\u2019", "'")
    return _WORD.findall(plain.replace(" 's ", "'s "))[:MAX_WORDS]


class Vocabulary:
    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._numbers = {word: number for number, word in enumerate(words)}

    def encode(self, sentence: str) -> list[int]:
        return [self._numbers.get(word, UNKNOWN) for word in split_words(sentence)]

    def decode(self, numbers: list[int]) -> str:
        text = " ".join(self.words[number] for number in numbers)
        return f"{text[:1].upper()}{text[1:]}."


def as_query(sentence: str) -> str:
    """One spelling of what is typed in several. SigLIP2 also ranks better without a full stop."""
    plain = unicodedata.normalize("NFC", sentence).replace("\ufeff", "").strip()
    return plain.rstrip(". ") or plain


def as_bare_phrase(sentence: str) -> str:
    """From "a dog" or "Dogs" to "dog", which finds more dogs. A sentence is left whole."""
    query = as_query(sentence)
    words = query.lower().split()
    if len(words) > 1 and words[0] in _ARTICLES:
        del words[0]
    if not words or not is_phrase(" ".join(words)):
        return query
    if not (words[0] in _COUNTS or words[0].isdigit()):
        words[-1] = singular(words[-1])
    return " ".join(words)


def is_phrase(query: str) -> bool:
    return length_in_words(query) <= PHRASE_WORDS


def length_in_words(query: str, *, articles: bool = True) -> float:
    """Scripts without spaces say in about two characters what others say in a word."""
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in query)
    words = [word for word in split_words(query) if articles or word not in _ARTICLES]
    return max(len(words), wide / 2, 1)
