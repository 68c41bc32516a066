"""From each leaf's log-odds to the whole query's: once for the confidence, once for the order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mmsearch.filters.sets import among
from mmsearch.query.library import Library, tokens_of
from mmsearch.query.tree import Leaf, Named, Node, Not, Or, Place, Shows, leaves
from mmsearch.ranking.words import Match, lift, up_to
from mmsearch.runtime.forks import cached_property

SURE, LIKELY = 30.0, 2.2  # that a photo has a name: by its field, or only by its folder or texts
TOGETHER = 0.5  # things that are asked for together often are together
# For the order only.
UNMET = -2.2  # a dog elsewhere comes before a photo of Lisbon that has none,
UNSEEN = -5.0  # and that before the rest, which needs a floor under the chance of a dog
CLEAR = -3.0  # an unwanted thing that is less likely than this is not there

Odds = Mapping[Leaf, np.ndarray]  # of each `Shows`, for some photos


@dataclass(frozen=True)
class Evidence:
    """What the catalogue says of one query. Each array has photos' numbers, in order."""

    tree: Node | None  # None in a search by example alone
    facts: dict[Leaf, tuple[np.ndarray, np.ndarray]]  # who surely has each name, and who likely
    matches: dict[Leaf, list[Match]]
    titled: np.ndarray  # the whole query is their name
    answered: np.ndarray  # by their words alone, as a ticket answers "flight LH1234"

    @classmethod
    def of(cls, tree: Node | None, library: Library, titled: np.ndarray) -> "Evidence":
        found = dict(leaves(tree))
        names = [leaf for leaf in found if not isinstance(leaf, Shows)]
        facts = {leaf: (library.sure(leaf), library.likely(leaf)) for leaf in names}
        matches = {leaf: library.matches(leaf.text) for leaf in found if leaf not in facts}
        is_name = all(found.values()) and {*map(type, found)} == {Named, Shows}
        words = Named(" ".join(leaf.text for leaf in found) * is_name)
        return cls(tree, facts, matches, titled, np.union1d(titled, library.sure(words)))

    def __str__(self) -> str:
        return f"{self.tree}{', or has the whole query as its name' * bool(len(self.titled))}"

    @cached_property
    def tokens(self) -> frozenset[str]:
        """Those of the catalogue that `hit.matched` looks for."""
        named = (kind(leaf.text) for leaf, _ in leaves(self.tree) for kind in (Named, Place))
        return frozenset(token for leaf in named for each in tokens_of(leaf) for token in each)

    def sets(self) -> list[np.ndarray]:
        """Photos that lie in the same ones of these have the same evidence."""
        matched = (match.numbers for each in self.matches.values() for match in each)
        named = (each for pair in self.facts.values() for each in pair)
        return [each for each in (*named, *matched, self.titled, self.answered) if len(each)]

    def confidence(self, numbers: np.ndarray, chances: Odds) -> np.ndarray:
        def odds(leaf: Leaf, is_wanted: bool) -> np.ndarray:
            if leaf not in chances:
                return self._fact(leaf, numbers, -SURE)
            chance = np.clip(chances[leaf].astype(float), 1e-13, 1 - 1e-13)
            return np.log(chance / (1 - chance))

        chance = np.exp(log_chance(combined(self.tree, odds)))
        return np.maximum(chance, among(numbers, self.answered))

    def order(self, numbers: np.ndarray, shown: Odds) -> np.ndarray:
        """Log-odds that also count shared words, and keep near misses ahead of the rest."""

        def odds(leaf: Leaf, is_wanted: bool) -> np.ndarray:
            if leaf not in shown:
                return self._fact(leaf, numbers, UNMET if is_wanted else -SURE)
            plain = lifted = shown[leaf]
            for match in self.matches.get(leaf, [])[::-1]:
                lifted = np.where(among(numbers, match.numbers), plain + lift(match, plain), lifted)
            if not is_wanted:
                return np.where(lifted < CLEAR, -SURE, lifted)
            return lifted + up_to(UNSEEN, lifted) if self.facts else lifted

        return combined(self.tree, odds)

    def _fact(self, leaf: Leaf, numbers: np.ndarray, otherwise: float) -> np.ndarray:
        sure, likely = (among(numbers, each) for each in self.facts[leaf])
        return np.select([sure, likely], [SURE, LIKELY], otherwise)


def combined(
    node: Node | None, odds: Callable[[Leaf, bool], np.ndarray], is_wanted: bool = True
) -> np.ndarray:
    """ "Or" takes the best chance, "and" multiplies chances, and "not" takes the opposite."""
    if isinstance(node, Leaf):
        return odds(node, is_wanted)
    if isinstance(node, Not):
        return -combined(node.part, odds, not is_wanted)
    assert node is not None
    parts = [combined(part, odds, is_wanted) for part in node.parts]
    if isinstance(node, Or):
        return np.max(parts, axis=0)
    things = [all(isinstance(leaf, Shows) and w for leaf, w in leaves(p)) for p in node.parts]
    bonus = TOGETHER * (sum(things) > 1)
    every = sum(log_chance(part + bonus * thing) for part, thing in zip(parts, things, strict=True))
    return every - np.log(-np.expm1(np.minimum(every, -1e-300)))


def log_chance(odds: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -odds)
