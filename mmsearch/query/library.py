"""Looking up a query's names, dates and words. No photo that the filter leaves out has a say."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

import numpy as np

from mmsearch.catalog.database import joined
from mmsearch.catalog.photos import by_number
from mmsearch.catalog.texts import distinct_texts, known_words, with_words
from mmsearch.catalog.view import CatalogView
from mmsearch.catalog.words import PLACE_FIELDS, Mark, place_meanings, split_words
from mmsearch.filters.filter import taken_in
from mmsearch.filters.sets import absent_photos, among, in_all, without
from mmsearch.index.part_ids import distinct
from mmsearch.models.english import STOP_WORDS, is_everyday, misspellings
from mmsearch.photos import formats
from mmsearch.query.tree import Leaf, Named, Node, Person, Place, Taken, Titled
from mmsearch.ranking.words import Match

MOST_KEYS = 24
FEW_TEXTS = 3  # everyday words that OCR read in more photos count for less
SHARE_BY_LENGTH = (1, 0.7, 0.3)  # of such words, for each of the catalogue's LENGTH_CLASSES
UNCOUNTED = 0.5  # the share of "2 dogs" that the word "dog" answers
_COUNT = re.compile(r"^\d\d? (?=.)")  # not looked up, since a camera's counter would match it
_SAY_NOTHING = frozenset(split_words(f"{' '.join(STOP_WORDS)} s photo picture pic image img dsc"))
_OTHER_NAMES = {
    tuple(split_words(other)): split_words(name)
    for name, others in {
        "United States": "USA|US|U.S.|U.S.A.|America|United States of America",
        "United Kingdom": "UK|U.K.|Britain|Great Britain",
        "United Arab Emirates": "UAE",
        "Netherlands": "Holland",
        "Czech Republic": "Czechia",
        "Turkey": "Türkiye",
        "South Korea": "Korea",
        "New York City": "NYC|New York",
    }.items()
    for other in others.split("|")
}


@dataclass(frozen=True)
class Library:
    """Every array of photos' numbers is in order."""

    view: CatalogView
    allowed: np.ndarray | None
    clearly_showing: Callable[[str], np.ndarray]  # some photos that surely show this, if any do

    def having(self, *tokens: str) -> np.ndarray:
        """The photos that have all of these."""
        look_up = partial(with_words, self.view.database, tokens[:MOST_KEYS])
        return self.within(self.view.remembered(tokens, look_up)) if tokens else joined([])

    def within(self, numbers: np.ndarray) -> np.ndarray:
        numbers = numbers[~among(numbers, absent_photos(self.view))]
        return numbers if self.allowed is None else numbers[among(numbers, self.allowed)]

    def sure(self, leaf: Leaf) -> np.ndarray:
        if isinstance(leaf, Taken):
            return self.within(taken_in(self.view, leaf.periods))
        if isinstance(leaf, Named) and len(titled := self.sure(Titled(leaf.text))):
            return titled
        return self._having_any(leaf)

    def likely(self, leaf: Leaf) -> np.ndarray:
        """Those whose folder or texts have the leaf's words, in place of its field."""
        keys = split_words(leaf.text)
        if isinstance(leaf, Named):
            return self._having_any(leaf)
        if isinstance(leaf, Place):
            return without(self.having(*keys), self.having(Mark.PLACE, *keys))
        if isinstance(leaf, Titled) or is_everyday(leaf.text):  # a rose is not Rose
            return joined([])
        return self.having(*([Mark.YEAR.token(keys)] if leaf.text.isdigit() else keys))

    def has(self, leaf: Leaf) -> bool:
        return bool(len(self.sure(leaf)))

    def is_folder(self, name: str) -> bool:
        """Whether this is the whole name of a folder, judged by the first photos that have it."""
        found = by_number(self.view.database, self.sure(Named(name))[:MOST_KEYS].tolist()).values()
        labels = (self.view.roots_of(found).label(photo.file) for photo in found if photo.file)
        folders = (each for label in labels for each in label.split(b"/")[:-1])
        return split_words(name) in (split_words(each.decode(errors="replace")) for each in folders)

    def can_meet(self, nodes: Iterable[Node]) -> bool:
        """Whether one photo may answer all of these names, or all of these dates."""
        named = [leaf for node in nodes for leaf, _ in node.leaves()]
        if dates := [leaf.periods for leaf in named if isinstance(leaf, Taken)]:
            pairs = (product(*pair) for pair in pairwise(dates))
            return all(any(a.first <= b.last and b.first <= a.last for a, b in p) for p in pairs)
        return bool(len(in_all(map(self.sure, named))))

    def places_called(self, text: str) -> list[Place]:
        """Those that have this name in another language, as Köln has "Cologne"."""

        def read() -> dict[str, list[Place]]:
            listed = {field: distinct_texts(self.view.database, field) for field in PLACE_FIELDS}
            own = {tokens_of(Place(n))[0][0]: Place(n) for each in listed.values() for n in each}
            meanings = place_meanings(listed).items()
            return {other: [own[token] for token in sorted(tokens)] for other, tokens in meanings}

        places = self.view.remembered("places", read).get(tokens_of(Place(text))[0][0], [])
        return list(filter(self.has, places))

    def respelt(self, word: str) -> Leaf | None:
        """The name that is one letter away. Between short ones, that is chance."""
        if len(word) > 20 or not word.isalpha():
            return None
        spelt = {"".join(split_words(each)): each for each in misspellings(word.lower())}
        spelt |= {Mark.PLACE.token([key]): each for key, each in spelt.items()}
        names = sorted(spelt[token] for token in known_words(self.view.database, [*spelt]))
        names = [name for name in names if len(name + word) > 10 and not is_everyday(name)]
        found = (kind(name.title()) for name in names for kind in (Person, Place, Named))
        return next((leaf for leaf in found if self.has(leaf)), None)

    def matches(self, text: str) -> list[Match]:
        """The photos that have the words of a description, the strongest match first."""
        worded = distinct(joined([self.sure(Place(text)), self.having(*telling_keys(text))]))
        matches = [Match(worded, self._rarity(worded) * (UNCOUNTED if _COUNT.match(text) else 1))]
        if len(self.having(Mark.READ)) and len(read := self.having(*_read_tokens(text))):
            for length, share in enumerate(SHARE_BY_LENGTH):
                numbers = read[among(read, self.having(Mark.LENGTH.token([str(length)])))]
                matches.append(Match(numbers, share * min(1, FEW_TEXTS / len(read)), True))
        return [match for match in matches if len(match.numbers)]

    def pages(self) -> np.ndarray:
        """The photos with more read text than a sign has."""
        return without(self.having(Mark.READ), self.having(Mark.LENGTH.token(["0"])))

    def _having_any(self, leaf: Leaf) -> np.ndarray:
        return distinct(joined(self.having(*each) for each in tokens_of(leaf)))

    def _rarity(self, numbers: np.ndarray) -> float:
        """1 for a word that up to a tenth of the library has, and near 0 for one that all have."""
        count = self.view.revision.photo_count if self.allowed is None else len(self.allowed)
        return min(1, math.log10((count + 100) / max(len(numbers), 1)))


def tokens_of(leaf: Leaf) -> list[list[str]]:
    """A photo answers the leaf if it has all the catalogue's tokens of one of these lists."""
    keys = split_words(leaf.text)
    if isinstance(leaf, Place):
        return [[Mark.PLACE.token(name)] for name in (keys, _OTHER_NAMES.get(tuple(keys))) if name]
    if isinstance(leaf, Titled):  # "dog" may mean any dog, and "dog.jpg" does not
        keys = split_words(stem := _without_suffix(leaf.text))
        return [[Mark.NAME.token(keys)]] if len(keys) > (stem == leaf.text) else []
    if isinstance(leaf, Person):
        return [[Mark.PERSON.token(keys)]]
    return [telling_keys(leaf.text), _read_tokens(leaf.text)]


def telling_keys(text: str) -> list[str]:
    keys = dict.fromkeys(split_words(_COUNT.sub("", _without_suffix(text))))
    return [k for k in keys if k not in _SAY_NOTHING]


def _read_tokens(text: str) -> list[str]:
    """The parts of 23.45 or of LH1234 must be neighbours."""
    words = [split_words(word) for word in text.split()[:MOST_KEYS] if telling_keys(word)]
    groups = (pairwise(keys) if len(keys) > 1 else [keys] for keys in words)
    return [Mark.READ.token(keys) for group in groups for keys in group]


def _without_suffix(text: str) -> str:
    stem, _, suffix = text.strip().rpartition(".")
    return stem if stem and suffix.lower().encode() in formats.PHOTOS | formats.VIDEOS else text
