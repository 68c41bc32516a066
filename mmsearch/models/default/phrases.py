"""What the shipped model gives the text encoder. It treats a word or two apart from a sentence."""

import unicodedata

from mmsearch.models.default.vocabulary import split_words
from mmsearch.models.english import singular, word_set

PHRASE_WORDS = 2
_ARTICLES = word_set("a an the some my our ein eine einen einem un une una")
_COUNTS = word_set("two three four five six seven eight nine ten many several few both")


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
