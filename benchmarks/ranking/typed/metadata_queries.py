"""Queries for names, places and dates, alone and with a thing, and the photos that answer each."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np

from benchmarks.ranking.typed.library import ALBUMS, Entry, names
from benchmarks.ranking.typed.things import Thing, plural, with_article

QUERIES_A_KIND = 40


def _month(entry: Entry) -> str:
    return f"{datetime.fromisoformat(entry.metadata['taken']):%B %Y}"


def _album(entry: Entry) -> list[str]:
    return [name for name in names(ALBUMS) if entry.folder.endswith(name)]


def _field(name: str) -> Callable[[Entry], list[str]]:
    return lambda entry: [entry.metadata[name]] if name in entry.metadata else []


# For each row: what a photo can be asked for by, and how that is worded with a thing.
KINDS = {
    "names": [
        (lambda entry: [entry.file.partition(".")[0]], None),
        (_field("title"), None),
        (_album, "{a_thing} in {name}"),
        (_album, "{name} {things}"),
        (lambda entry: entry.metadata.get("people", []), "{name} with {a_thing}"),
        (lambda e: [n.split()[0] for n in e.metadata.get("people", [])], "{thing} and {name}"),
    ],
    "places": [
        (_field("city"), "{a_thing} in {name}"),
        (_field("country"), "{things} {name}"),
        (_field("city"), "{name} {thing}"),
    ],
    "dates": [
        (lambda entry: [entry.metadata["taken"][:4]], "{things} {name}"),
        (lambda entry: [_month(entry)], "{thing} {name}"),
        (lambda entry: [_month(entry)], "photos of {things} from {name}"),
    ],
    "a place and a year": [
        (
            lambda e: [f"{c} {e.metadata['taken'][:4]}" for c in _field("city")(e)],
            "{a_thing} in {name}",
        )
    ],
}


def metadata_queries(
    kind: str, entries: Sequence[Entry], things: Sequence[Thing], *, with_thing: bool
) -> dict[str, np.ndarray]:
    """Each query has at least one photo that is known to answer it. Arrays of [photos]."""
    chance, queries = random.Random(kind), {}
    forms = [(values, wording) for values, wording in KINDS[kind] if wording or not with_thing]
    for values, wording in forms:
        having = defaultdict(lambda: np.zeros(len(entries), bool))
        for number, entry in enumerate(entries):
            for value in values(entry):
                having[value][number] = True
        if with_thing:
            asked = {
                wording.format(
                    name=name, thing=t.name, a_thing=with_article(t.name), things=plural(t.name)
                ): has & t.may_show
                for name, has in having.items()
                for t in things
                if (has & t.shows).any()
            }
        else:
            asked = having
        chosen = chance.sample(sorted(asked), min(len(asked), QUERIES_A_KIND * 2 // len(forms)))
        queries |= {query: asked[query] for query in chosen}
    return queries
