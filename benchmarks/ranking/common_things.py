"""The things whose vectors are shipped, and which labelled photos show each of them."""

import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mmsearch
from benchmarks.labelled import ABSENT
from mmsearch.models.default.vocabulary import as_bare_phrase, split_words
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
# Captions name a scene when it is one, so they settle these.
SCENES = """airport, bathroom, beach, bedroom, city, field, forest, harbor, highway, hill,
intersection, kitchen, lake, living room, market, mountain, ocean, office, park, parking lot,
restaurant, river, road, runway, sea, skate park, ski slope, snow, street, tennis court,
train station, woods, zoo"""
# In German, French, Spanish and Italian, where a thing scores lower than in English.
TRANSLATIONS = """
    airplane: Flugzeug avion avión aereo; animal: Tier Tiere animaux animales animale animali
    apple: Apfel pomme manzana mela; backpack: Rucksack mochila zaino; banana: Banane plátano
    bear: Bär oso orso; bed: Bett cama letto; bench: Parkbank banc panchina
    bicycle: Fahrrad Fahrräder vélo bicicleta bicicletta; bird: Vogel Vögel oiseau pájaro uccello
    boat: Boote Schiff bateau barco barca; book: Buch Bücher livre libro
    bottle: Flasche Flaschen bouteille botella bottiglia; bowl: Schüssel bol cuenco ciotola
    bus: autobús autobus; cake: Kuchen Torte gâteau tarta torta; car: Autos voiture coche macchina
    carrot: Karotte carotte zanahoria; cat: Katze Katzen gato gatto
    cell phone: Handy móvil cellulare; chair: Stuhl Stühle silla sedia; clock: Uhr horloge reloj
    couch: canapé sofá divano; cow: Kuh Kühe vache vaca mucca; cup: Tasse taza tazza
    dining table: Tisch Esstisch tavolo; dog: Hund Hunde chien perro; elephant: Elefant elefante
    food: Essen nourriture comida cibo; fork: Gabel fourchette tenedor; fruit: Obst fruta frutta
    furniture: Möbel meuble muebles; giraffe: jirafa giraffa; handbag: Handtasche bolso borsa
    horse: Pferd Pferde cheval caballo cavallo; keyboard: Tastatur clavier teclado
    knife: Messer couteau cuchillo coltello; motorcycle: Motorrad moto; necktie: Krawatte corbata
    oven: Backofen horno forno; potted plant: Topfpflanze maceta; refrigerator: Kühlschrank frigo
    person: Mensch Menschen Leute Personen personne gens persona gente persone
    scissors: Schere ciseaux tijeras; sheep: Schaf Schafe mouton oveja pecora
    sink: Waschbecken lavabo; spoon: Löffel cuillère cuchara; suitcase: Koffer valise maleta
    surfboard: Surfbrett; teddy bear: Teddybär peluche; tennis racket: Tennisschläger raqueta
    toilet: Toilette inodoro; traffic light: Ampel semáforo; train: Zug Züge tren treno
    truck: Lastwagen Lkw camion camión; tv: Fernseher télévision televisor
    umbrella: Regenschirm parapluie paraguas ombrello; vegetable: Gemüse légumes verduras
    vehicle: Fahrzeug Fahrzeuge véhicule vehículo; wine glass: Weinglas
"""


def covered_by(photos):
    """For each word that the object labels settle: its kinds, and the words that leave doubt."""
    covered = {kind: ([kind], []) for kind in sorted({k for b in photos.boxes for k in b})}
    covered |= {n: ([k], []) for k, names in OTHER_NAMES.items() for n in names.split(", ")}
    for names, covers in GENERAL.items():
        kinds, _, doubts = covers.partition(" | ")
        covered |= dict.fromkeys(names.split(", "), (kinds.split(", "), doubts.split()))
    for word, others in re.findall(r"(\w[\w ]*): ([\w ]+)", TRANSLATIONS):
        covered |= dict.fromkeys(others.split(), covered[word])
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


def scene_labels(mentions, scene):
    return mentions.of(scene) >= 2, mentions.of(scene) == 0


def listed(words):
    return [word.strip() for word in words.split(",")]


def common_things(data):
    """The tags, and the nouns of COCO's training captions."""
    corpus = list(mmsearch.load_dataset(Path(data) / "coco", split="train").sentences)
    corpus += [caption for group in read_text_only(Path(data) / "coco") for caption in group]
    counts = Counter(phrase for sentence in corpus for phrase in _phrases(sentence))
    least = {noun: 3 if sense.is_visible else 25 for noun, sense in _nouns().items()}
    things = [noun for noun in least if counts[noun] >= least[noun]]
    things += [*find_things(corpus, least=40), *tags(), "photo"]
    bare = sorted({as_bare_phrase(thing) for thing in things} - STOP_WORDS)
    return [thing for thing in bare if len(thing) > 2]


def narrower(things):
    """For each thing, itself and those of the things that are kinds of it."""
    nouns, below = _nouns(), defaultdict(list)
    for thing in filter(nouns.__contains__, things):
        for sense in nouns[thing].above if nouns[thing].is_visible else ():
            below[sense].append(thing)
    return {t: [t, *(below[nouns[t].sense] if t in nouns else ())] for t in things}


class Noun(NamedTuple):
    """In its commonest sense."""

    sense: str
    is_visible: bool
    above: frozenset[str]  # its hypernyms


@cache
def _nouns():
    """WordNet's nouns of a word or two."""
    lines = {line[:8]: line for line in (WORDNET / "data.noun").read_text().splitlines()}

    @cache
    def above(sense):
        parents = re.findall(r" @ (\d{8}) n", lines[sense])
        return frozenset(parents).union(*map(above, parents))

    nouns = {}
    for line in (WORDNET / "index.noun").read_text().splitlines():
        word, *fields = line.split()
        is_plain = line[0] != " " and re.fullmatch("[a-z]+(_[a-z]+)?", word)
        if is_plain and STOP_WORDS.isdisjoint(word.split("_")):
            sense = fields[-int(fields[1])]
            is_visible = int(lines[sense][9:11]) in VISIBLE
            nouns[word.replace("_", " ")] = Noun(sense, is_visible, above(sense))
    return nouns


def _key(thing):
    return " ".join(map(singular, thing.split()))


def _phrases(sentence):
    words = [*map(singular, split_words(sentence))]
    return [*words, *map(" ".join, zip(words, words[1:], strict=False))]
