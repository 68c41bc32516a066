"""From text to a tree: a function of the text, today's date and the names that a library knows."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import groupby, pairwise
from typing import NamedTuple

from mmsearch.query.library import Library
from mmsearch.query.names import SHORT_QUERY, with_leaves
from mmsearch.query.tree import And, Named, Node, Not, Or, Person, Place, Shows, Taken, leaves
from mmsearch.query.wording import (
    ADJECTIVE,
    ARTICLES,
    NEGATIONS,
    PREPOSITIONS,
    VISITING,
    Token,
    as_text,
    as_tokens,
    without_filler,
)

MOST_WORDS = 64  # the encoder reads no more either
Tokens = list[Token]


class Part(NamedTuple):
    """A leaf, or the words between two leaves."""

    joint: str  # the role of the operator before it, if there is one
    node: Node | None
    words: Tokens

    @property
    def kind(self) -> type:
        return type(next(leaves(self.node))[0]) if self.node else Shows


def parse(text: str, library: Library, today: date) -> Node:
    """Whatever is not understood stays a description for the pixels."""
    words = text.split()
    tokens = as_tokens(" ".join(words[:MOST_WORDS]))
    for place, token in enumerate(tokens):
        if token.role == "group":
            tokens[place] = Token(
                token.typed, "leaf", parse(token.typed.strip(" ()"), library, today)
            )
    tokens = with_leaves(tokens, library, today)
    tokens = [*map(_in_context, [None, *tokens], tokens, [*tokens[1:], None])]
    tree = _sentence(tokens, library)
    if isinstance(tree, Shows) and all(each.role not in ("leaf", *NEGATIONS) for each in tokens):
        whole = as_text(tokens) if tokens[1:] else tree.text
        return Shows(text if len(words) > MOST_WORDS or whole == " ".join(words) else whole)
    return tree or Shows(text)


def _in_context(before: Token | None, token: Token, after: Token | None) -> Token:
    if (
        after
        and token.lower.startswith(("outside", "away "))
        and isinstance(after.node, Place | Taken)
    ):
        return replace(token, role="not")
    if before and after and token.lower == "no" and before.is_unfamiliar and after.is_unfamiliar:
        return replace(token, role="word")  # Portuguese for "in the"
    return token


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
    if any(isinstance(leaf, Person) for leaf, _ in leaves(node)):  # "Ingrid and nobody else"
        negations = [each for each in negations if each != Not(Shows("people"))]
    return And.of([node, *negations])


def _scope(before: Tokens, negation: Token, rest: Tokens) -> int:
    """How many of the tokens after a negation it governs. Past them, the query wants again."""
    rest = rest[: _first(rest, "but", *NEGATIONS)]
    is_tag = negation.lower in ("no", "not") and (not before or before[-1].role == "comma")
    last = None  # the latest token that says something
    for place, token in enumerate(rest):
        following = next((each for each in rest[place:] if each.node or each.is_telling), token)
        is_alike = last is not None and type(following.node) is type(last.node)
        if last is None or rest[place - 1].role in ("or", "and", "comma"):
            pass
        elif token.role in ("and", "comma"):  # a list goes on, but not "no dogs, in Paris"
            opening = rest[place + 1].lower if place + 1 < len(rest) else ""
            is_open = token.role == "comma" and _first(rest, "or", "and") == len(rest)
            is_wanted = opening == "with" or opening in ARTICLES and negation.lower == "no"
            if is_wanted or (is_open and is_tag):
                return place
            if not is_alike and (is_open or opening in PREPOSITIONS):
                return place
        elif rest[place - 1] is last and _ends_thing(last, rest[place:], negation):
            return place
        last = token if token.node or token.is_telling else last
    return len(rest)


def _ends_thing(last: Token, rest: Tokens, negation: Token) -> bool:
    """As in "without a hat on a horse", but not in "not playing on grass"."""
    if not last.node and (rest[0].node or rest[0].lower in PREPOSITIONS and _leads_to_leaf(rest)):
        return True
    if last.lower == "people" and rest[0].is_telling:  # "no people beach"
        return not rest[0].lower.endswith("ing")
    return bool(last.node or negation.role == "without") and _tail(rest, 0) == 0


def _leads_to_leaf(tokens: Tokens) -> bool:
    return any(each.node for each in tokens[: 1 + len(tokens) - len(_without_start(tokens))])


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
        tokens = [token for token in tokens if token.lower not in VISITING or token.node]
    parts, joint = [], ""
    for is_leaf, group in groupby(tokens, lambda token: token.node is not None):
        run = list(group)
        if is_leaf:
            parts += [Part(joint * (not n), token.node, []) for n, token in enumerate(run)]
            continue
        words = _without_end(run)
        if words:
            parts.append(
                Part(_joint(words[: len(words) - len(_without_start(words))]), None, words)
            )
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
    whole = Shows(without_filler(as_text(tokens)).strip('"“”'))
    if _first(tokens, "or") < len(tokens):
        options = _split(tokens, "or", *["comma"] * (_first(tokens, "and") == len(tokens)))
        is_clear = all(_is_thing(each) or each[0].lower in ARTICLES for each in options[1:])
        return (
            Or.of(map(_scene, _completed(options)))
            if is_clear or len(tokens) <= SHORT_QUERY
            else whole
        )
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
    is_adjective = re.fullmatch(ADJECTIVE, first[-1].lower) and first[-1].lower != "orange"
    shared = last[1 + (last[0].lower in ARTICLES) if is_adjective else _tail(last) :]
    return [*(each + shared for each in options[:-1]), last]


def _is_thing(tokens: Tokens) -> bool:
    words = [token for token in _without_start(tokens) if token.lower not in ARTICLES]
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
    start = next((n for n, t in enumerate(tokens) if t.is_telling or t.node), len(tokens))
    return tokens[start - (0 < start < len(tokens) and tokens[start - 1].lower in ARTICLES) :]


def _without_end(tokens: Tokens) -> Tokens:
    return tokens[: max((n + 1 for n, t in enumerate(tokens) if t.is_telling or t.node), default=0)]
