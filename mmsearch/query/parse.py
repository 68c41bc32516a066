"""From text to a tree: a function of the text, today's date and the names that a library knows."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import groupby, pairwise
from typing import NamedTuple

from mmsearch.query import wording
from mmsearch.query.library import Library
from mmsearch.query.names import SHORT_QUERY, with_leaves
from mmsearch.query.tree import And, Named, Node, Not, Or, Person, Place, Shows, Taken, Titled
from mmsearch.query.wording import ARTICLES, NEGATIONS, PREPOSITIONS, Token, as_text, without_filler

MOST_TOKENS, MOST_CHARACTERS = 64, 500  # the encoder reads no more either
Tokens = list[Token]


class Part(NamedTuple):
    """A leaf, or the words between two leaves."""

    joint: str  # the role of the operator before it, if there is one
    node: Node | None
    words: Tokens

    @property
    def kind(self) -> type:
        return type(next(self.node.leaves())[0]) if self.node else Shows


def parse(text: str, library: Library, today: date) -> Node:
    """Whatever is not understood stays a description for the pixels."""
    spaced = " ".join(text.split())
    tokens = wording.as_tokens(spaced[:MOST_CHARACTERS])[:MOST_TOKENS]
    for place, token in enumerate(tokens):
        if token.role == "group":
            inner = parse(token.typed.strip(" ()"), library, today)
            tokens[place] = Token(token.typed, "leaf", inner)
    tokens = with_leaves(tokens, library, today)
    tree = _sentence(tokens, library) or Shows(text)
    if isinstance(tree, Shows) and _first(tokens, "leaf", *NEGATIONS) == len(tokens):
        whole = as_text(tokens) if tokens[1:] else tree.text
        is_cut = len(spaced) > MOST_CHARACTERS or len(tokens) == MOST_TOKENS
        tree = Shows(text if is_cut or whole == spaced else whole)
    if isinstance(tree, Named) or any(t.role == "without" and not t.text for t in tokens):
        return tree  # "Paris -2019" has the words of a folder "Paris 2019"
    titles = [*filter(library.has, map(Titled, (text, as_text(tokens))))]
    if titles and sum(t.is_capitalised and not t.node for t in tokens) > 1:
        return titles[0]  # "No Country for Old Men"
    return Or.of([*titles, tree]) or tree


def _sentence(tokens: Tokens, library: Library) -> Node | None:
    """Takes each negation out. What is left is what is wanted."""
    wanted: Tokens = []
    negations: list[Node | None] = []
    while (at := _first(tokens, *NEGATIONS)) < len(tokens):
        wanted += _without_end(tokens[:at])
        end = at + 1 + _scope(tokens[:at], tokens[at], tokens[at + 1 :])
        if (node := _clause(tokens[at + 1 : end], library, is_negated=True)) is None:
            if wanted and tokens[at].role == "not" and tokens[at - 1].role in ("word", "leaf"):
                last = _clause([wanted.pop()], library, is_negated=True)  # "Peter is not in it"
                negations.append(last and Not(last))
        elif tokens[at].role == "except" and negations and not _without_end(tokens[:at]):
            negations[-1] = Or.of([negations[-1], node])  # "no animals except dogs"
        else:
            negations.append(Not(node))
        tokens = tokens[end + (_first(tokens[end:], "but") == 0) :]
    node = _clause(wanted + tokens, library, is_negated=False)
    if node and any(
        isinstance(leaf, Person) for leaf, _ in node.leaves()
    ):  # "Ingrid and nobody else"
        negations = [each for each in negations if each != Not(Shows("people"))]
    return And.of([node, *negations])


def _scope(before: Tokens, negation: Token, rest: Tokens) -> int:
    """How many of the tokens after a negation it governs. Past them, the query wants again."""
    rest = rest[: _first(rest, "but", *NEGATIONS)]
    is_tag = negation.lower in ("no", "not") and (not before or before[-1].role == "comma")
    for at, next_at in pairwise(n for n, token in enumerate(rest) if token.is_telling):
        last, following, joint = rest[at], rest[next_at], _joint(rest[at:next_at])
        if joint in ("and", "comma"):  # a list goes on, but "no dogs, in Paris" does not
            opening, is_alike = rest[at + 2].lower, type(following.node) is type(last.node)
            is_unclosed = _first(rest, "or", "and") == len(rest)
            ends = opening == "with" or opening in ARTICLES and negation.lower == "no"
            ends |= (
                is_unclosed and is_tag or not is_alike and (is_unclosed or opening in PREPOSITIONS)
            )
        elif following.node and not last.node:
            ends = not joint
        elif last.lower == "people" and next_at == at + 1:  # "no people beach"
            ends = not following.lower.endswith("ing")
        else:  # "without a hat on a horse", but not "not playing on grass"
            ends = bool(last.node or negation.role == "without") and _tail(rest, at + 1) == at + 1
        if ends:
            return at + 1
    return len(rest)


def _clause(tokens: Tokens, library: Library, is_negated: bool) -> Node | None:
    """Tokens with no negation among them. After one, any item of a list is enough to fail."""
    if is_negated:
        tokens = [replace(t, role="or") if t.role in ("and", "comma") else t for t in tokens]
    parts = _parts(tokens)
    starts = [place for place, part in enumerate(parts) if not place or part.joint == "or"]
    options = [parts[start:end] for start, end in pairwise([*starts, len(parts)])]
    if any(_are_parallel(*pair) for pair in pairwise(options)):
        return Or.of(_all_of(each, library) for each in options)
    joined: list[Part] = []
    for part in parts:  # "or" joins its two neighbours, and the list that leads up to it
        while joined and part.joint == "or":
            last = joined.pop()
            is_list = last.joint == "comma" and joined and joined[-1].kind is last.kind
            node = Or.of(each.node or _scene(each.words) for each in (last, part))
            part = Part("or" if is_list else last.joint, node, [])
        joined.append(part)
    return _all_of(joined, library)


def _parts(tokens: Tokens) -> list[Part]:
    if any(isinstance(token.node, Place | Named) for token in tokens):
        tokens = [token for token in tokens if token.lower not in wording.VISITING or token.node]
    parts, joint = [], ""
    for is_leaf, group in groupby(tokens, lambda token: token.node is not None):
        run = list(group)
        if is_leaf:
            parts += [Part(joint * (not n), token.node, []) for n, token in enumerate(run)]
            continue
        if words := _without_end(run):
            parts.append(Part(_joint(words[: -len(_without_start(words))]), None, words))
        joint = _joint(run[len(words) :])
    return parts


def _joint(tokens: Tokens) -> str:
    return next((role for role in ("or", "and", "comma") if _first(tokens, role) < len(tokens)), "")


def _are_parallel(left: list[Part], right: list[Part]) -> bool:
    """As "dogs in Rome or cats in Paris" are, but not "dogs in Rome or Paris"."""
    shared = Counter(part.kind for part in left) & Counter(part.kind for part in right)
    return shared.total() > (left[-1].kind is right[0].kind)


def _all_of(parts: list[Part], library: Library) -> Node | None:
    """The words around the leaves are one description: "a boat in Turkey at night"."""
    nodes: list[Node | None] = []
    for kind in dict.fromkeys(part.kind for part in parts):
        alike = [part.node for part in parts if part.kind is kind and part.node]
        words = [word for part in parts if part.kind is kind for word in part.words]
        is_list = kind in (Place, Taken) or kind is Named and any(part.joint for part in parts)
        are_options = is_list and len(alike) > 1 and not library.can_meet(alike)  # "Rome and Paris"
        nodes += [_scene(words), (Or if are_options else And).of(alike)]
    return And.of(nodes)


def _scene(tokens: Tokens) -> Node | None:
    """A list of things is taken apart, and a sentence that describes one scene stays whole."""
    tokens = _without_start(_without_end(tokens))
    if not tokens:
        return None
    whole = Shows(without_filler(as_text(tokens)).strip('"“”.'))
    if _first(tokens, "or") < len(tokens):
        options = _split(tokens, "or", *["comma"] * (_first(tokens, "and") == len(tokens)))
        is_clear = all(each[0].lower in ARTICLES | PREPOSITIONS for each in options[1:])
        is_list = is_clear or all(map(_is_thing, options)) or len(tokens) <= SHORT_QUERY
        return Or.of(map(_scene, _completed(options))) if is_list else whole
    things = _split(tokens, "and", "comma")
    return And.of(map(_scene, things)) if len(things) > 1 and all(map(_is_thing, things)) else whole


def _completed(options: list[Tokens]) -> list[Tokens]:
    """Each with the words that it shares: "a red or blue car", "a cat or a dog on a sofa"."""
    first, last = options[0], options[-1]
    if _tail(first) < len(first):  # "a dog on a sofa or a bed", or "or in a car"
        start = max(n for n in range(1, len(first)) if _tail(first, n) == n)
        heads = (first[: start + (each[0].lower not in PREPOSITIONS)] for each in options[1:])
        pairs = zip(heads, options[1:], strict=True)
        return [first, *(each if _tail(each) < len(each) else head + each for head, each in pairs)]
    is_adjective = re.fullmatch(wording.ADJECTIVE, first[-1].lower) and first[-1].lower != "orange"
    is_doing = last[1:] and last[0].lower.endswith("s") and last[1].lower.endswith("ing")
    shared = last[1 + (last[0].lower in ARTICLES) if is_adjective or is_doing else _tail(last) :]
    return [*(each + shared for each in options[:-1]), last]


def _is_thing(tokens: Tokens) -> bool:
    nouns = (t for t in _without_start(tokens) if not re.fullmatch(wording.ADJECTIVE, t.lower))
    words = [token for token in nouns if token.lower not in ARTICLES]
    is_foreign = len(words) > 1 and all(word.is_unfamiliar for word in words)
    is_doing = len(words) > 1 and words[-1].lower.endswith("ing")
    return len(words) <= 2 and not is_foreign and not is_doing and _tail(tokens) == len(tokens)


def _tail(tokens: Tokens, start: int = 1) -> int:
    """Where the words begin that follow a noun, as "on a sofa" and "eating a bone" do."""
    for place in range(start, len(tokens)):
        following = tokens[place + 1].lower if place + 1 < len(tokens) else ""
        is_verb = tokens[place].lower.endswith("ing") and following in ARTICLES | PREPOSITIONS
        if is_verb or tokens[place].lower in PREPOSITIONS:
            return place
    return len(tokens)


def _first(tokens: Tokens, *roles: str) -> int:
    return next((n for n, token in enumerate(tokens) if token.role in roles), len(tokens))


def _split(tokens: Tokens, *roles: str) -> list[Tokens]:
    runs = groupby(tokens, lambda token: token.role in roles)
    return [list(run) for is_operator, run in runs if not is_operator]


def _without_start(tokens: Tokens) -> Tokens:
    """From the first word that says something, with its article."""
    start = next((n for n, t in enumerate(tokens) if t.is_telling), len(tokens))
    return tokens[start - (0 < start < len(tokens) and tokens[start - 1].lower in ARTICLES) :]


def _without_end(tokens: Tokens) -> Tokens:
    return tokens[: max((n + 1 for n, t in enumerate(tokens) if t.is_telling), default=0)]
