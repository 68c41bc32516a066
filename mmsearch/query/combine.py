"""From each leaf's log-odds to the whole query's: once for the confidence, once for the order."""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.query.library import Library
from mmsearch.query.tree import Leaf, Named, Node, Not, Or, Shows, Titled
from mmsearch.ranking.words import lift, up_to

SURE, LIKELY = 30.0, 2.2  # that a photo has a name: by its field, or only by its folder or texts
TOGETHER = 0.5  # things that are asked for together often are together
# For the order only.
UNMET = -2.2  # a dog elsewhere comes before a photo of Lisbon that has none,
UNSEEN = -5.0  # and that before the rest, which needs a floor under the chance of a dog
CLEAR = -3.0  # an unwanted thing that is less likely than this is not there

Odds = Mapping[Leaf, np.ndarray]  # of each `Shows`, for some photos
OddsOf = Callable[[Leaf, bool], np.ndarray]  # given a leaf, and whether it is wanted


class Evidence:
    """What the catalogue says of one query. Each array has photos' numbers, in order."""

    def __init__(self, tree: Node, library: Library) -> None:
        self.tree, found = tree, dict(tree.leaves())
        things: list[Leaf] = [leaf for leaf in found if isinstance(leaf, Shows)]
        self.matches = {leaf: library.matches(leaf.text) for leaf in things}
        worded = (leaf for leaf in things if self.matches[leaf])
        self._shown = {leaf for leaf in worded if len(library.clearly_showing(leaf.text))}
        names = (leaf for leaf in found if leaf not in self.matches)
        self.facts = {leaf: (library.sure(leaf), library.likely(leaf)) for leaf in names}
        # Words alone answer a name with a description, as a ticket's do "flight LH1234".
        is_name = all(found.values()) and {*map(type, found)} == {Named, Shows}
        self._answered = library.likely(Named(" ".join(leaf.text for leaf in found) * is_name))
        matched = (match.numbers for each in self.matches.values() for match in each)
        sets = chain(*self.facts.values(), matched, [self._answered])
        self.sets = [each for each in sets if len(each)]  # photos in the same ones are alike

    def confidence(self, numbers: np.ndarray, chances: Odds) -> np.ndarray:
        def odds(leaf: Leaf, is_wanted: bool) -> np.ndarray:
            if leaf not in chances:
                return self._fact(leaf, numbers, -SURE)
            chance = np.clip(chances[leaf].astype(float), 1e-13, 1 - 1e-13)
            return np.log(chance / (1 - chance))

        chance = np.exp(log_chance(combined(self.tree, odds)))
        return np.maximum(chance, among(numbers, self._answered))

    def order(self, numbers: np.ndarray, shown: Odds) -> np.ndarray:
        """Log-odds that also count shared words, and keep near misses ahead of the rest."""

        def odds(leaf: Leaf, is_wanted: bool) -> np.ndarray:
            if leaf not in shown:
                is_near_miss = is_wanted and not isinstance(leaf, Titled)
                return self._fact(leaf, numbers, UNMET if is_near_miss else -SURE)
            plain = lifted = shown[leaf]
            for match in self.matches[leaf][::-1]:
                gain = lift(match, plain, leaf in self._shown)
                lifted = np.where(among(numbers, match.numbers), plain + gain, lifted)
            if not is_wanted:
                return np.where(lifted < CLEAR, -SURE, lifted)
            return lifted + up_to(UNSEEN, lifted) if self.facts else lifted

        return combined(self.tree, odds)

    def _fact(self, leaf: Leaf, numbers: np.ndarray, otherwise: float) -> np.ndarray:
        sure, likely = (among(numbers, each) for each in self.facts[leaf])
        return np.select([sure, likely], [SURE, LIKELY], otherwise)


def combined(node: Node, odds: OddsOf, is_wanted: bool = True) -> np.ndarray:
    """An "or" takes the best chance, an "and" multiplies chances, and a "not" the opposite."""
    if isinstance(node, Leaf):
        return odds(node, is_wanted)
    if isinstance(node, Not):
        return -combined(node.part, odds, not is_wanted)
    parts = [combined(part, odds, is_wanted) for part in node.parts]
    if isinstance(node, Or):
        return np.max(parts, axis=0)
    things = [all(isinstance(leaf, Shows) and w for leaf, w in p.leaves()) for p in node.parts]
    bonus = TOGETHER * (sum(things) > 1)
    every = sum(log_chance(part + bonus * thing) for part, thing in zip(parts, things, strict=True))
    return every - np.log(-np.expm1(np.minimum(every, -1e-300)))


def log_chance(odds: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -odds)
