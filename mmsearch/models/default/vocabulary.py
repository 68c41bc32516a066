"""The shipped model's words."""

import re
import unicodedata

BOUNDARY, UNKNOWN = 0, 1
MARKS = ["<s>", "<unknown>"]
MAX_WORDS = 50  # about what the encoder reads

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
