"""Fit what is shipped of things: python -m benchmarks.ranking.fit_things DATA

It rewrites things.safetensors, and then the sentences' cutoff in the shipped config.json. It needs
Debian's wordnet-base. Everything is fitted on the part "fit" of benchmarks/labelled.py, and the
constants below were chosen on coco/val.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import torch.nn.functional as F

import mmsearch
from benchmarks.labelled import labelled
from benchmarks.ranking.common_things import (
    SCENES,
    Mentions,
    common_things,
    covered_by,
    listed,
    narrower,
    object_labels,
    scene_labels,
)
from mmsearch.encoders.regions import region_queries
from mmsearch.index.regions import COUNT, WIDTH, coordinates
from mmsearch.models.checkpoint import CONFIG, FORMAT, SHIPPED, replace_file
from mmsearch.models.default.visual import as_bytes
from mmsearch.models.model import scorer_of
from mmsearch.models.things import FILE, Constants, Things, kernel, unit
from mmsearch.training.default.confidence import fit_confidence

STEPS, BATCH, LEARNING_RATE = 200, 192, 1.5e-4
CAPTION_WORD, CAPTION_WEIGHT = 12, 0.3  # photos that must name it, and its share of the loss
FEWEST_LABELLED = 8
# For a word without labels, the cutoff is this share of the way from the library's lower quartile
# to the photos whose captions name it. The objects' median cutoff counts as so many more photos.
TOWARDS_USUAL, PRIOR_PHOTOS = 0.88, 3
# But only so many times more photos may pass than are named, short of the objects' high cutoffs.
UNNAMED_SHOWN, HIGHEST = 3, 95
NEAR_ENOUGH = 0.5  # the cosine of a kind to its general word; WordNet has odd senses too
LABELLED_NOISE, OTHER_NOISE, RIDGE = 0.01, 0.1, 1.0
STAND_IN_RANKS = (5, 200)


class Material:
    """The words, those with object labels first, and their scores and labels on the photos."""

    def __init__(self, scorer, data, withheld=lambda word, kinds: False):
        self.scorer, photos = scorer, labelled(data, "fit")
        mentions, covered = Mentions(data, photos), covered_by(photos)
        labels = {w: object_labels(photos, mentions, *covers) for w, covers in covered.items()}
        labels |= {scene: scene_labels(mentions, scene) for scene in listed(SCENES)}
        words = dict.fromkeys([*labels, *common_things(data)])
        words = [word for word in words if not withheld(word, covered.get(word, [[]])[0])]
        sure = [
            word for word in words if word in labels and labels[word][0].sum() >= FEWEST_LABELLED
        ]
        self.words = list(dict.fromkeys([*sure, *words]))
        self.shows, self.lacks = np.array([labels[word] for word in sure]).swapaxes(0, 1)
        self.is_object = np.array([covered.get(word, [[]])[0] == [word] for word in sure])

        self.stored = as_bytes(scorer.encoder.cached_sentences(self.words)).numpy()
        self.centre = np.float32(scorer.fusion.phrase_center)
        self.queries = unit(unit(self.stored) - self.centre)
        vector_of = dict(zip(self.words, self.queries, strict=True))
        near = (
            [kind for kind in kinds if vector_of[kind] @ vector_of[word] >= NEAR_ENOUGH]
            for word, kinds in narrower(self.words).items()
        )
        self.named = np.array([mentions.of(*kinds) > 0 for kinds in near])
        vectors, rows = scorer.encoder.images_with_regions(photos.paths, cache=True)
        bias = scorer.photo_bias(vectors)
        self.photo_hubness = float(-bias.mean() / scorer.fusion.photo_bias)
        self.visual = self.queries @ vectors.T + (bias - bias.mean())
        self.regions = torch.from_numpy(coordinates(rows)).bfloat16()


def best_regions(regions, queries):
    """[queries, photos]."""
    products = regions.flatten(0, 1) @ queries.T.bfloat16()
    return products.view(len(regions), COUNT, -1).max(1)[0].float().T


def fit_correction(material):
    """A linear map of the queries' coordinates, by a logistic loss with each word's own cutoff."""
    count = len(material.shows)
    named = count + np.flatnonzero(material.named[count:].sum(1) >= CAPTION_WORD)
    words = np.r_[np.arange(count), named]
    shows = torch.tensor(np.r_[material.shows, material.named[named]])
    lacks = torch.tensor(np.r_[material.lacks, ~material.named[named]])
    weights = torch.tensor(np.where(words < count, 1, CAPTION_WEIGHT)) / (shows.sum(1) + 20).sqrt()
    plain = torch.from_numpy(region_queries(material.queries[words]))
    visual, inputs = torch.from_numpy(material.visual[words]), F.pad(plain, (0, 1), value=1e-2)
    ordered = (visual + best_regions(material.regions, plain)).sort(descending=True)[0]
    cutoffs = ordered.gather(1, shows.sum(1, keepdim=True)).requires_grad_()
    log_slopes = torch.full_like(cutoffs, 3.2, requires_grad=True)
    correction = torch.zeros(WIDTH, WIDTH + 1, requires_grad=True)
    rates = ((correction, LEARNING_RATE), (cutoffs, 2e-3), (log_slopes, 0.02))
    optimizer = torch.optim.Adam([{"params": [each], "lr": rate} for each, rate in rates])
    for batch in torch.randint(len(material.regions), (STEPS, BATCH), generator=torch.Generator()):
        region = best_regions(material.regions[batch], plain + inputs @ correction.T)
        odds = (visual[:, batch] + region - cutoffs) * log_slopes.exp()
        losses = F.softplus(-odds) * shows[:, batch] + F.softplus(odds) * lacks[:, batch]
        optimizer.zero_grad()
        (losses.sum(1) * weights).sum().backward()
        optimizer.step()
    correction.detach()[:, -1] *= 1e-2
    return correction.detach().half().numpy()


def best_cutoff(scores, shows, lacks):
    """Where F1 is highest, with each photo's passing blurred so that no single one decides."""
    tried = np.linspace(*np.percentile(scores[shows], [1, 90]), 60)
    passes = (1 + np.tanh((scores - tried[:, None]) / (0.2 * scores.std()))) / 2
    found = passes @ shows
    return tried[np.argmax(found / (found + passes @ lacks + shows.sum()))]


def cutoff_by_captions(scores, named, typical, highest):
    """Captions name only some of what is in view, so no photo is known to lack the thing."""
    ordered, passing = np.sort(scores)[::-1], 0.4 + UNNAMED_SHOWN * named.sum()
    # Among the first few, the scores are smoothed as an exponential tail.
    tail = np.polyval(np.polyfit(np.log(np.arange(2, 20)), ordered[1:19], 1), np.log(passing))
    lowest = tail if passing < 10 else ordered[min(int(passing), len(scores) // 2)]
    low = np.percentile(scores, 25)
    usual = np.mean([*low + TOWARDS_USUAL * (scores[named] - low), *[typical] * PRIOR_PHOTOS])
    return min(max(usual, lowest), highest)


def cutoffs_of(material, scores):
    """For every word."""
    sure = np.array([*map(best_cutoff, scores, material.shows, material.lacks)])
    bounds = np.percentile(sure[material.is_object], [50, HIGHEST])
    others = zip(scores[len(sure) :], material.named[len(sure) :], strict=True)
    return np.array([*sure, *(cutoff_by_captions(*each, *bounds) for each in others)])


def stand_in(scores, visual, cutoff):
    """The line from visual scores to stand-ins under which photos keep their ranks, near the top.

    Returns the visual score that goes with the cutoff, and the line's slope.
    """
    scores, visual = np.sort(scores)[::-1], np.sort(visual)[::-1]
    ranks = np.geomspace(*STAND_IN_RANKS, 12).astype(int)
    slope = max(scores[ranks].std() / visual[ranks].std(), 1)
    passing = (scores >= cutoff).sum()
    near = np.arange(passing // 2, min(int(1.5 * passing) + 8, len(scores)))
    return np.mean(visual[near] + (cutoff - scores[near]) / slope), slope - 1


def regress(material, targets):
    """A Gaussian process with a linear part and a local one, so that any vector has a cutoff."""
    vectors, mean = torch.from_numpy(material.queries), targets.mean(0)
    noise = torch.where(
        torch.arange(len(vectors)) < len(material.shows), LABELLED_NOISE, OTHER_NOISE
    )
    cosines = vectors @ vectors.T
    gram = kernel(cosines) + cosines / RIDGE + noise.diag()
    residuals = torch.linalg.solve(gram, torch.tensor(targets - mean).float())
    linear = np.vstack([(vectors.T @ residuals / RIDGE).numpy(), mean])
    return linear.astype(np.float32), residuals.numpy()


def slope_of(material, leads):
    """Of the log-odds, by a logistic regression through the labelled words' cutoffs."""
    leads = leads[: len(material.shows)]
    signed = np.r_[leads[material.shows], -leads[material.lacks]]
    return min(range(10, 120), key=lambda slope: np.logaddexp(0, -slope * signed[::5]).sum())


def fit(material):
    """The arrays of things.safetensors."""
    correction, plain = fit_correction(material), region_queries(material.queries)
    queries = torch.tensor(plain + np.c_[plain, np.ones(len(plain))] @ correction.T).float()
    region = torch.cat([best_regions(part, queries) for part in material.regions.split(128)], 1)
    count, visual = len(material.shows), material.visual
    shown = zip(region[:count], material.shows, strict=True)
    usual_region = float(np.mean([scores[shows].mean() for scores, shows in shown]))
    scores = visual + region.numpy() - usual_region
    cutoffs = cutoffs_of(material, scores)
    at_cutoff, rises = np.array([*map(stand_in, scores, visual, cutoffs)]).T
    slope, stand_ins = slope_of(material, scores - cutoffs[:, None]), visual - at_cutoff[:, None]
    constants = Constants(
        phrase_bias=material.scorer.fusion.phrase_bias,
        photo_hubness=material.photo_hubness,
        usual_region=usual_region,
        sentence_term=float(np.mean((cutoffs - at_cutoff)[:count])),
        stand_in_slope=float(np.median(rises[:count])),
        slope=slope,
        without_regions=slope_of(material, stand_ins * (1 + rises[:, None])) / slope,
    )
    described = json.dumps({"constants": asdict(constants), "words": material.words}).encode()
    linear, residuals = regress(material, np.c_[cutoffs, at_cutoff, rises])
    return {
        "described": np.frombuffer(described, np.uint8),
        "vectors": material.stored,
        "centre": material.centre,
        "correction": correction,
        "linear": linear,
        "residuals": np.ascontiguousarray(residuals),
    }


def main(data):
    scorer = scorer_of(mmsearch.load_model())
    arrays = fit(Material(scorer, data))
    safetensors.numpy.save_file(arrays, FILE)
    scorer.things = Things(arrays)
    fit_confidence(scorer, [mmsearch.load_dataset(data / "coco", split="val")], [], seed=0)
    config = json.loads((SHIPPED / CONFIG).read_bytes())
    config |= {"format": FORMAT, "fusion": asdict(scorer.fusion)}
    replace_file(SHIPPED / CONFIG, json.dumps(config).encode() + b"\n")
    print(scorer.things.constants)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
