"""Finding what is in a photo: python -m benchmarks.ranking.things DATA [--part val]

Every figure of ours is from Collection.search. "Unseen" words are judged by a second fit that was
given neither them, nor their other names, nor a general word for them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mmsearch
from benchmarks.labelled import ABSENT, labelled
from benchmarks.ranking import fit_things
from benchmarks.ranking.common_things import (
    Mentions,
    covered_by,
    listed,
    object_labels,
    scene_labels,
)
from benchmarks.ranking.typed.library import build, caching_encoder, numbers, unnamed
from mmsearch.catalog.catalog import Catalog
from mmsearch.catalog.photos import by_id
from mmsearch.models.default.vocabulary import as_bare_phrase
from mmsearch.models.model import scorer_of
from mmsearch.models.things import Things
from mmsearch.training.default.things import average_precision

COUNTS, SMALL, FEWEST = 0.005, 0.05, 5
GENERAL = """animal, pet, farm animal, wildlife, vehicle, public transport, food, fruit, vegetable,
dessert, furniture, appliance, electronics, cutlery, sports equipment, bag"""
SCENES = """beach, kitchen, bathroom, bedroom, living room, street, snow, mountain, forest, ocean,
field, park, airport, restaurant, city, tennis court"""
GERMAN = """Hund, Katze, Fahrrad, Flasche, Pferd, Vogel, Stuhl, Regenschirm, Zug, Flugzeug, Kuchen,
Rucksack, Uhr, Tasse, Schaf, Buch, Bett, Koffer, Motorrad, Kuh"""
RARE = """penguin, tiger, lion, kangaroo, camel, crocodile, dolphin, owl, snake, turtle, rabbit,
squirrel, monkey, frog, butterfly, spider, helicopter, submarine, ambulance, rocket, lighthouse,
windmill, pyramid, volcano, waterfall, igloo, violin, trumpet, accordion, typewriter, microscope,
telescope, chessboard, lobster, cactus, snowman, rainbow, hammock, canyon, escalator, aquarium,
astronaut, jellyfish, panda, saxophone, octopus, peacock, gorilla, canoe, dinosaur"""


class Trial:
    """A library of labelled photos, of which `has_regions` says which have their regions."""

    def __init__(self, data, part, folder, has_regions=True):
        self.labelled = labelled(data, part)
        self.mentions, self.covered = Mentions(data, self.labelled), covered_by(self.labelled)
        self.encoder = caching_encoder()
        self.vectors, rows = self.encoder.images_with_regions(self.labelled.paths, cache=True)
        self.model = mmsearch.load_model()  # while it is held, the collections get this very one
        self.count, self.scorer = len(rows), scorer_of(self.model)
        self.bias = self.scorer.photo_bias(self.vectors)
        self.photos = build(folder, self.vectors, None, unnamed(self.count))
        _give_regions(folder, rows, np.broadcast_to(has_regions, self.count))
        self.kinds = sorted({kind for boxes in self.labelled.boxes for kind in boxes})

    def order(self, word, ranking):
        if ranking == "cosine":
            return np.argsort(-self.vectors @ self.encoder.encode_sentences([word])[0])
        if ranking == "visual":
            return np.argsort(
                -self.vectors @ self.scorer.reconstruct([word]).vectors[0] - self.bias
            )
        return numbers(self.photos.search(word, k=None, pixels_only=True))

    def labels(self, word):
        """Which photos show it, and which lack it. Two captions must name a scene."""
        if covers := self.covered.get(as_bare_phrase(word)):
            return object_labels(self.labelled, self.mentions, *covers)
        return scene_labels(self.mentions, word)

    def precision(self, words, ranking):
        """Mean average precision, and for objects that of the small ones."""
        every, small = [], []
        for word in words:
            order, (shows, lacks) = self.order(word, ranking), self.labels(word)
            cases = [(every, shows)]
            if word in self.kinds:
                areas = self.labelled.areas([word])
                cases = [(every, areas >= COUNTS), (small, (areas >= COUNTS) & (areas < SMALL))]
            for found, right in cases:
                if right.sum() >= FEWEST:
                    found.append(average_precision(order, right, ~lacks))
        return " / ".join(f"{100 * np.mean(each):.1f}" for each in (every, small) if each)

    def matches(self, word):
        hits = self.photos.search(word, k=None, min_confidence=0.5, pixels_only=True)
        return np.isin(np.arange(self.count), numbers(hits))

    def f1(self, words):
        scores = []
        for word in words:
            found, (shows, lacks) = self.matches(word), self.labels(word)
            if shows.sum() >= FEWEST:
                right = (found & shows).sum()
                scores.append(200 * right / (right + (found & lacks).sum() + shows.sum()))
        return f"{np.mean(scores):.1f}"

    def false_hits(self):
        absent = [word for word in listed(RARE) if not self.mentions.of(word).any()]
        hits = np.mean([self.matches(word).sum() for word in absent])
        return f"{hits * 5000 / self.count:.1f}, of {len(absent)} things"

    def boxes_on_objects(self):
        on = []
        for kind in self.kinds:
            shown = np.flatnonzero(self.labelled.areas([kind]) >= COUNTS)
            for hit in self.photos.search(kind, k=None, ids=shown, pixels_only=True):
                x, y = np.reshape(hit.box, (2, 2)).mean(0)
                boxes = self.labelled.boxes[int(hit.id)][kind]
                on.append(any(b[0] <= x <= b[2] and b[1] <= y <= b[3] for b in boxes))
        return f"{100 * np.mean(on):.1f}%"

    def by_examples(self, count, boxed):
        """Mean average precision of half the kinds, from random photos that show each."""
        precisions = []
        for kind in self.kinds[::2]:
            areas = self.labelled.areas([kind])
            if len(shown := np.flatnonzero(areas >= COUNTS)) >= FEWEST + count:
                some = np.random.default_rng(0).permutation(shown)[:count]
                hits = self.photos.search(kind, ids=some, pixels_only=True)
                like = list(hits) if boxed else [hit.id for hit in hits]
                order = numbers(self.photos.search(like=like, k=None))
                right = (areas >= COUNTS) & ~np.isin(np.arange(self.count), some)
                precisions.append(average_precision(order, right, areas != ABSENT))
        return f"{100 * np.mean(precisions):.1f}"


def _give_regions(folder, rows, has_regions):
    catalog = Catalog(folder)
    held = by_id(catalog.database, map(str, np.flatnonzero(has_regions)))
    with catalog.write() as writer:
        writer.save_regions({(p.content, 0): rows[int(p.id)].tobytes() for p in held.values()})
    catalog.close()


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report(data, part, folder):
    trial = Trial(data, part, folder / "all")
    english = [trial.covered[word.lower()][0][0] for word in listed(GERMAN)]
    groups = {"objects": trial.kinds, "general words": listed(GENERAL), "people": ["people"]}
    groups |= {"scenes": listed(SCENES), "German": listed(GERMAN), "those in English": english}
    bare = Trial(data, part, folder / "none", has_regions=False)
    row(f"{trial.count} photos", "cosine", "visual score", "with regions", "F1", "without regions")
    for name, words in groups.items():
        precisions = [trial.precision(words, each) for each in ("cosine", "visual", "search")]
        row(name, *precisions, trial.f1(words), bare.f1(words))
    row("false hits in 5,000 photos", trial.false_hits(), bare.false_hits())
    row("the box's middle is on the object", trial.boxes_on_objects())
    for count in (1, 3):
        row(f"like {count} ids, and hits", *(trial.by_examples(count, b) for b in (False, True)))
    odd = np.arange(trial.count) % 2 == 1
    half = Trial(data, part, folder / "half", has_regions=odd)
    tops = (numbers(half.photos.search(kind, k=100, pixels_only=True)) for kind in trial.kinds)
    shares = [100 - odd[top].sum() for top in tops]
    row("of the top 100, lacking regions", np.mean(shares).round(1), np.percentile(shares, [5, 95]))

    unseen = set(trial.kinds[1::3]) - {"person"}
    withheld = {*listed(RARE), *listed(SCENES)}
    material = fit_things.Material(
        trial.scorer, data, lambda w, kinds: w in withheld or unseen & {*kinds}
    )
    seen = trial.precision(unseen, "search"), trial.f1(unseen)
    trial.scorer.things = Things(fit_things.fit(material))
    row(f"{len(unseen)} kinds, seen", trial.precision(unseen, "visual"), *seen)
    row("the same, unseen", "", trial.precision(unseen, "search"), trial.f1(unseen))
    for name in ("general words", "scenes", "German"):
        words = [w for w in groups[name] if as_bare_phrase(w) not in material.words]
        row(f"{len(words)} {name}, unseen", "", trial.precision(words, "search"), trial.f1(words))
    row("false hits, unseen", trial.false_hits())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("report", "val"), default="report")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report(arguments.data, arguments.part, Path(scratch))
