"""The little English that reading a query takes: everyday words, plurals and misspellings."""

import re
from functools import cache
from itertools import product
from pathlib import Path
from string import ascii_lowercase

# From COCO Captions (Chen et al. 2015, CC BY 4.0), by benchmarks/ranking/everyday_words.py.
WORD_LIST = Path(__file__).with_name("everyday_words.txt")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = word_set(
    "a an the and or of in on at to by for from with without is are was were be it its this that "
    "these there some my our his her their up down over under into near as while"
)
# These end like plurals, and look nothing like their singulars.
_NOT_PLURALS = word_set(
    "arms boxers braces briefs chips clothes customs darts falls fries glasses goods graphics "
    "greens grounds news odds oranges overalls pants quarters rapids remains ruins shades shorts "
    "slacks spirits sports stairs steps sweets tights trunks woods"
)
_ENDINGS = ("ies$", "y"), ("s$", ""), ("(?<=[sxho])es$", ""), ("ves$", "f"), ("ves$", "fe")
_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "leaves": "leaf"}


def is_everyday(word: str) -> bool:
    """Whether people use the word to describe photos. Names and other languages' words are not."""
    return any(form in _everyday_words() for form in (word.lower(), singular(word.lower())))


def singular(word: str) -> str:
    """Of an everyday noun in lower case. Any other word stays as it is."""
    if word in _NOT_PLURALS or word.endswith(("ss", "us", "is")) and word not in ("skis", "taxis"):
        return word
    stems = (re.sub(ending, new, word) for ending, new in _ENDINGS if re.search(ending, word))
    known = (stem for stem in stems if len(stem) > 2 and stem in _everyday_words())
    return _IRREGULAR.get(word) or next(known, word)


def misspellings(word: str) -> list[str]:
    """With one letter after the first added, changed, left out or swapped. The shortest first."""
    splits = [(word[:n], word[n:]) for n in range(1, len(word) + 1)]
    edits = product(splits, ["", *ascii_lowercase], (0, 1))
    swaps = (head + tail[1::-1] + tail[2:] for head, tail in splits)
    return sorted([*swaps, *(head + new + tail[cut:] for (head, tail), new, cut in edits)], key=len)


@cache
def _everyday_words() -> frozenset[str]:
    return word_set(WORD_LIST.read_text(encoding="ascii"))
