"""A data set's photos, arranged as people keep theirs. All metadata is generated, from a seed."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.ranking.typed.things import Thing, plural
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.records import Photo, State, StoredFile
from mmsearch.catalog.roots import read_roots
from mmsearch.encoders.base import DualEncoder, plain_text
from mmsearch.encoders.cache import cached_vectors
from mmsearch.models.model import scorer_of
from mmsearch.runtime.iteration import chunks

# Several are also everyday words, which captions and things must not be taken for.
PLACES = """Lisbon/Portugal Porto/Portugal Rome/Italy Florence/Italy Nice/France Orange/France
Kansas_City/United_States Buffalo/United_States San_Diego/United_States Istanbul/Turkey
Reading/United_Kingdom Bath/United_Kingdom Kyoto/Japan Split/Croatia Cape_Town/South_Africa
São_Paulo/Brazil Shanghai/China Hamburg/Germany Wellington/New_Zealand Oaxaca/Mexico"""
PEOPLE = """Ingrid_Solberg Tomás_Okafor Mei_Lin Rose_Adeyemi Bill_Hunter Priya_Nair Yusuf_Demir
Hannah_Brook Kofi_Mensah Daisy_Walker Luca_Bianchi Noor_Haddad"""
ALBUMS = """Zanzibar Tbilisi Okonkwo Lanzarote Yosemite Glastonbury Bartholomew Hokkaido Serengeti
Oktoberfest Santorini Kruger"""
TITLES = """Cat_Stevens Snow_Patrol Horse_Guards_Parade Tax_return The_Beach_Boys Lady_Bird
First_day_of_school Tiger_Woods Bear_Grylls Train_to_Busan Rock_Hudson Water_Music"""
MISLEADING = ("{} sitter", "{} holiday", "The {} Inn", "{} club meeting", "after the {} sale")
OCCASIONS = ("Weekend", "Camera Roll", "Misc", "To sort", "Family", "Phone backup")
PHOTOS_A_MISLEADING_FOLDER, PHOTOS_AN_EVENT = 12, 20


def names(listed: str) -> list[str]:
    return [name.replace("_", " ") for name in listed.split()]


@dataclass
class Entry:
    folder: str
    file: str
    metadata: dict = field(default_factory=dict)


def arrange(
    count: int, things: Sequence[Thing], descriptions: Sequence[str], *, truthful: bool
) -> list[Entry]:
    """Events with a date and mostly a place, and a folder named for each thing that lacks it.

    With `truthful`, a third of the things also have a folder of half the photos that show them.
    """
    chance = random.Random(0)
    entries = [Entry("", "")] * count
    order, albums = chance.sample(range(count), count), names(ALBUMS)
    for event in chunks(order, PHOTOS_AN_EVENT):
        day = datetime(2005, 1, 1, 9) + timedelta(days=chance.randrange(20 * 365))
        city, country = chance.choice(names(PLACES)).split("/")
        place = {"city": city, "country": country} if chance.random() < 0.7 else {}
        folder = f"{day.year}/{albums.pop() if albums else chance.choice(OCCASIONS)}"
        camera = chance.choice(["IMG_{:04}.jpg", "DSC0{:04}.JPG", "P100{:04}.jpg"])
        for number in event:
            metadata = {"taken": (day + timedelta(minutes=number % 600)).isoformat(), **place}
            if chance.random() < 0.25:
                metadata["people"] = chance.sample(names(PEOPLE), chance.choice([1, 1, 2]))
            if descriptions and chance.random() < 0.1:
                metadata["description"] = chance.choice(descriptions)
            entries[number] = Entry(folder, camera.format(number + 1), metadata)
    for title, number in zip(names(TITLES), chance.sample(order, len(names(TITLES))), strict=True):
        entries[number].metadata["title"] = title
    free = order[3 * PHOTOS_AN_EVENT :] if count < 1000 else order[12 * PHOTOS_AN_EVENT :]
    size = min(PHOTOS_A_MISLEADING_FOLDER, len(free) // max(len(things), 1))
    for place, thing in enumerate(things):
        word = thing.name.title() if place % 2 else thing.name
        moved = [number for number in free if not thing.may_show[number]][:size]
        free = [number for number in free if number not in moved]
        for number in moved:
            entries[number].folder = MISLEADING[place % len(MISLEADING)].format(word)
    for thing in things[::3] if truthful else ():
        for number in np.flatnonzero(thing.shows)[::2]:
            entries[number].folder = plural(thing.name).title()
    return entries


def build(folder: Path, vectors, regions, entries: Sequence[Entry]) -> mmsearch.Collection:
    """A photo's id is its number. The rows are written as `add` would, but with no files."""
    photos = mmsearch.Collection(folder)
    photos.add_vectors(vectors[:1], ids="first")
    catalog = Catalog(folder)
    with catalog.write() as writer:
        writer.save_root(None, "folder", bytes(folder / "Pictures") + b"/")
    roots = read_roots(catalog.database)
    [root] = roots
    with catalog.write() as writer:
        contents = writer.add_contents(vectors, [None] * len(vectors))
        rows = []
        for number, (content, entry) in enumerate(zip(contents, entries, strict=True)):
            path = f"{entry.folder}/{entry.file}".encode()
            file = StoredFile(root.number, path, 1, 1, None, None)
            names = writer.new_number(), str(number)
            rows.append(Photo(*names, content, State.PRESENT, file, entry.metadata, {}))
        writer.save_photos(rows, roots)
        if regions is not None:
            pairs = zip(contents, regions, strict=True)
            writer.save_regions({(content, 0): row.tobytes() for content, row in pairs})
    catalog.close()
    photos.remove(ids="first")
    return photos


def unnamed(count: int) -> list[Entry]:
    return [Entry("Camera", f"IMG_{number + 1:04}.jpg") for number in range(count)]


def numbers(hits: mmsearch.Hits) -> np.ndarray:
    return np.array([int(hit.id) for hit in hits], int)


def unrelated_captions(data: Path) -> list[str]:
    """To serve as descriptions: everyday words that say nothing true of the photo."""
    return list(mmsearch.load_dataset(data / "coco", split="train").sentences)


def caching_encoder() -> DualEncoder:
    """The shipped model's encoder, which from now on encodes each text once, ever."""
    encoder = scorer_of(mmsearch.load_model()).encoder
    encode = encoder.encode_sentences
    encoder.encode_sentences = lambda texts: cached_vectors(
        encoder.cache_key, [*map(plain_text, texts)], encode
    )
    return encoder
