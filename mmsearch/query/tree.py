"""What a query means, as a small tree. Its `str` is what `explain` and `Hits.reading` print."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mmsearch.filters.periods import Period


@dataclass(frozen=True)
class Leaf:
    text: str

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} “{self.text}”"

    def leaves(self) -> Iterator[tuple["Leaf", bool]]:
        """Each leaf of a tree, and whether it speaks for a photo or against it."""
        yield self, True


class Shows(Leaf):
    """A thing or a scene. The pixels answer this leaf, and the catalogue all the others."""


class Person(Leaf):
    """Someone in the field `people`."""


class Place(Leaf):
    """A city, a region or a country."""


class Named(Leaf):
    """Words of a folder, a file's name or any other text, which say nothing about pixels."""


class Titled(Leaf):
    """The whole query, which is a file's name, or all of a title, folder or keyword."""


@dataclass(frozen=True)
class Taken(Leaf):
    periods: tuple[Period, ...]

    def __str__(self) -> str:
        (first, last), *others = self.periods
        is_plain = others or str(first.year) in self.text or last.year - first.year > 100
        return super().__str__() + ("" if is_plain else f" [{first} to {last}]")


@dataclass(frozen=True)
class Not:
    part: "Node"

    def __str__(self) -> str:
        return f"not {_bracketed(self.part)}"

    def leaves(self) -> Iterator[tuple[Leaf, bool]]:
        return ((leaf, not is_wanted) for leaf, is_wanted in self.part.leaves())


@dataclass(frozen=True)
class Group:
    parts: tuple["Node", ...]

    def __str__(self) -> str:
        return f" {type(self).__name__.lower()} ".join(map(_bracketed, self.parts))

    def leaves(self) -> Iterator[tuple[Leaf, bool]]:
        return (each for part in self.parts for each in part.leaves())

    @classmethod
    def of(cls, parts: Iterable["Node | None"]) -> "Node | None":
        """The simplest tree that joins these."""
        nested = (each.parts if isinstance(each, cls) else [each] for each in parts if each)
        flat = tuple(dict.fromkeys(part for each in nested for part in each))
        return cls(flat) if len(flat) > 1 else next(iter(flat), None)


class And(Group):
    """A photo must answer every part."""


class Or(Group):
    """One part is enough."""


Node = Leaf | Not | Group


def _bracketed(node: Node) -> str:
    return f"({node})" if isinstance(node, Group) else str(node)
