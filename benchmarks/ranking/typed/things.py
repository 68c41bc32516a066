"""The things to search for, their wordings, and which photos show them by their captions."""

from dataclasses import dataclass

import numpy as np

from mmsearch.datasets.dataset import Dataset
from mmsearch.training.default.things import mentions

# Everyday objects, animals and scenes. After a slash come words that captions use in their place.
_COMMON = """
    airplane/plane/jet/aircraft/airliner baby/infant/toddler backpack
    ball/football/baseball/basketball banana bathroom/toilet/restroom beach/shore/seashore bear
    bed/bedroom bench bicycle/bike/biker/cyclist/bicyclist/bmx bird/seagull/duck/pigeon/parrot
    boat/canoe/kayak/ship/sailboat/raft book bridge bus cake car/vehicle/suv cat/kitten chair
    clock couch/sofa cow/cattle/bull crowd desk dog/puppy donut/doughnut elephant fence
    fire_hydrant flower fountain frisbee/disc giraffe guitar hat/cap helmet horse/pony kitchen
    kite lake/pond laptop/computer mirror motorcycle/motorbike/bike/motorcyclist mountain
    phone/cellphone pizza playground refrigerator/fridge river/stream/creek sandwich sheep/lamb
    sink skateboard/skateboarder/skateboarding/skater skier/ski/skiing sled
    snowboard/snowboarder/snowboarding soccer_ball stop_sign street/road suitcase/luggage sunset
    surfboard/surfer/surfing swimming_pool swing television/tv tennis_player tent tie toilet
    traffic_light train trampoline tree/forest/woods truck umbrella vase zebra boy girl
    woman/women/lady man/men/guy
"""
_RARE = """
    penguin tiger lion kangaroo camel crocodile dolphin owl snake turtle rabbit squirrel pig
    monkey deer frog butterfly spider helicopter submarine tractor ambulance tank rocket
    lighthouse windmill castle pyramid volcano waterfall igloo piano violin trumpet drum
    typewriter microscope telescope chessboard lobster pineapple watermelon pumpkin mushroom
    cactus snowman rainbow wheelchair hammer hammock canyon escalator fireplace chandelier
    aquarium bride clown astronaut jellyfish panda
"""
LEAST_PHOTOS = 5


def with_article(thing: str) -> str:
    return f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"


def plural(thing: str) -> str:
    if thing.endswith(("sheep", "deer", "fish")):
        return thing
    if thing.endswith("man"):
        return f"{thing[:-2]}en"
    if thing.endswith("y") and thing[-2] not in "aeiou":
        return f"{thing[:-1]}ies"
    return f"{thing}es" if thing.endswith(("s", "ch", "sh")) else f"{thing}s"


WORDINGS = {
    "dog": str,
    "a dog": with_article,
    "dogs": plural,
    "a photo of a dog": lambda thing: f"a photo of {with_article(thing)}",
    "show me pictures of dogs": lambda thing: f"show me pictures of {plural(thing)}",
}


@dataclass(frozen=True)
class Thing:
    """Arrays of [photos]. A photo that may show it, but is not known to, counts neither way."""

    name: str
    shows: np.ndarray  # two of its captions name the thing
    may_show: np.ndarray  # one of them has its noun, or a word for the same


def things_in(data: Dataset) -> tuple[list[Thing], list[Thing]]:
    """The common things that enough photos show, and the things of either list that none may."""
    common, rare = ([_label(data, entry) for entry in each.split()] for each in (_COMMON, _RARE))
    present = [thing for thing in common if thing.shows.sum() >= LEAST_PHOTOS]
    return present, [thing for thing in common + rare if not thing.may_show.any()]


def _label(data: Dataset, entry: str) -> Thing:
    name, *others = entry.replace("_", " ").split("/")
    noun = name.split()[-1]
    counts = mentions(data, [name, noun, plural(noun), *others])
    return Thing(name, counts[:, 0] >= 2, counts.any(axis=1))
