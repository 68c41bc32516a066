"""The things whose vectors are shipped, and which labelled photos show each of them."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.labelled import ABSENT
from mmsearch.models.default.phrases import as_bare_phrase
from mmsearch.models.default.vocabulary import split_words
from mmsearch.models.english import STOP_WORDS, singular
from mmsearch.models.things import tags
from mmsearch.training.default.material import read_text_only
from mmsearch.training.default.things import find_things

WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base (Miller 1995)
VISIBLE = {5, 6, 8, 11, 13, 15, 17, 18, 19, 20, 25, 27}  # its files of animals, artefacts, food...
COUNTS_IN_F1 = 0.01  # the share of the photo from which an object counts

_PETS, _FARM, _WILD = "cat, dog", "cow, horse, sheep", "bear, elephant, giraffe, zebra"
_ROAD, _FRUIT = "bus, car, motorcycle, truck", "apple, banana, orange fruit"
_MEALS, _CUTLERY = "cake, donut, hot dog, pizza, sandwich", "fork, knife, spoon"
_GEAR = (
    "ball, baseball bat, baseball glove, frisbee, kite, skateboard, skis, snowboard, surfboard, "
    "tennis racket"
)
# Model-labelled: general words and other names, each with the kinds of object that it covers. After
# a bar come words of captions for which a photo without such an object counts neither way.
GENERAL = {
    "animal": f"{_PETS}, {_FARM}, {_WILD}, bird",
    "mammal": f"{_PETS}, {_FARM}, {_WILD} | man woman people person",
    "pet": _PETS,
    "farm animal, livestock": _FARM,
    "wild animal, wildlife": f"{_WILD} | bird animal",
    "vehicle, transport, transportation": f"{_ROAD}, airplane, bicycle, boat, train",
    "motor vehicle, traffic": _ROAD,
    "public transport": "bus, train | airplane plane",
    "food": f"{_FRUIT}, {_MEALS}, broccoli, carrot | food plate meal dish bowl",
    "meal": "hot dog, pizza, sandwich, broccoli | food plate meal dish bowl cake",
    "fast food": "hot dog, pizza, sandwich | fries donut",
    "fruit": f"{_FRUIT} | fruit strawberry berry",
    "vegetable": "broccoli, carrot | vegetable veggie salad tomato",
    "dessert, pastry, sweets": "cake, donut | dessert pastry pie cookie",
    "furniture": "bed, bench, chair, couch, dining table | furniture room desk",
    "seat, seating": "bench, chair, couch | seat toilet",
    "appliance, kitchen appliance": "microwave, oven, refrigerator, toaster | sink kitchen",
    "electronics, gadget, electronic device": (
        "cell phone, computer mouse, keyboard, laptop, remote control, tv | camera"
    ),
    "computer": "keyboard, laptop | computer monitor",
    "screen": "laptop, tv | screen phone",
    "cutlery, utensil, silverware": f"{_CUTLERY} | utensil",
    "tableware, kitchenware": f"{_CUTLERY}, bowl, cup, wine glass | plate bottle",
    "drink, beverage": "bottle, cup, wine glass | drink",
    "sports equipment, sports gear": _GEAR,
    "sport, sports": f"{_GEAR} | game player",
    "bag": "backpack, handbag, suitcase | bag",
    "accessory": "backpack, handbag, necktie, suitcase, umbrella",
    "toy": "teddy bear | toy kite frisbee doll",
    "people, human, someone, somebody": "person",
}
OTHER_NAMES = {
    "airplane": "plane, aeroplane, aircraft",
    "ball": "sports ball",
    "bicycle": "bike",
    "car": "automobile",
    "cell phone": "phone, smartphone, mobile phone, cellphone",
    "computer mouse": "mouse",
    "couch": "sofa",
    "cow": "cattle",
    "cup": "mug",
    "donut": "doughnut",
    "hair dryer": "hair drier",
    "handbag": "purse",
    "motorcycle": "motorbike",
    "necktie": "tie",
    "potted plant": "houseplant",
    "refrigerator": "fridge",
    "remote control": "remote",
    "suitcase": "luggage",
    "tv": "television, tv monitor",
}


def covered_by(photos):
    """For each word that the object labels settle: its kinds, and the words that leave doubt."""
    covered = {kind: ([kind], []) for kind in sorted({k for b in photos.boxes for k in b})}
    covered |= {n: ([k], []) for k, names in OTHER_NAMES.items() for n in names.split(", ")}
    for names, covers in GENERAL.items():
        kinds, _, doubts = covers.partition(" | ")
        covered |= dict.fromkeys(names.split(", "), (kinds.split(", "), doubts.split()))
    return {as_bare_phrase(word): each for word, each in covered.items()}


class Mentions:
    """Which photos' captions have a word. Plurals count as their singulars."""

    def __init__(self, data, photos):
        split = photos.paths[0].parent.name
        captioned = mmsearch.load_dataset(Path(data) / "coco", split=split)
        places = {path.name: place for place, path in enumerate(photos.paths)}
        self.count, self._having = len(places), defaultdict(list)
        for sentence, image in zip(captioned.sentences, captioned.image_index, strict=True):
            if (place := places.get(captioned.images[image].name)) is not None:
                for phrase in set(_phrases(sentence)):
                    self._having[phrase].append(place)

    def of(self, *things):
        """For each photo, how many times its captions name one of these."""
        having = [n for thing in things for n in self._having.get(_key(thing), [])]
        return np.bincount(np.array(having, int), minlength=self.count)


def object_labels(photos, mentions, kinds, doubts):
    """For each photo, whether it shows such an object, and whether it surely shows none."""
    areas = photos.areas(kinds)
    return areas >= COUNTS_IN_F1, (areas == ABSENT) & (mentions.of(*doubts) == 0)


def common_things(data):
    """The tags, and the nouns of COCO's training captions, each with how often it is named."""
    corpus = list(mmsearch.load_dataset(Path(data) / "coco", split="train").sentences)
    corpus += [caption for group in read_text_only(Path(data) / "coco") for caption in group]
    counts, nouns = Counter(p for sentence in corpus for p in _phrases(sentence)), _nouns()
    things = [noun for noun, visible in nouns.items() if counts[noun] >= (3 if visible else 25)]
    things += [*find_things(corpus, least=40), *tags(), "photo"]
    bare = sorted({as_bare_phrase(thing) for thing in things} - STOP_WORDS)
    return {thing: counts[_key(thing)] for thing in bare if len(thing) > 2}


def _nouns():
    """WordNet's nouns of a word or two, and whether the first sense of each can be seen."""
    lines = (WORDNET / "data.noun").read_text().splitlines()
    files = {line[:8]: int(line[9:11]) for line in lines if line[0] != " "}
    nouns = {}
    for line in (WORDNET / "index.noun").read_text().splitlines():
        word, *fields = line.split()
        is_plain = line[0] != " " and re.fullmatch("[a-z]+(_[a-z]+)?", word)
        if is_plain and STOP_WORDS.isdisjoint(word.split("_")):
            nouns[word.replace("_", " ")] = files[fields[-int(fields[1])]] in VISIBLE
    return nouns


def _key(thing):
    return " ".join(map(singular, thing.split()))


def _phrases(sentence):
    words = [*map(singular, split_words(sentence))]
    return [*words, *map(" ".join, zip(words, words[1:], strict=False))]
