"""The shipped model: the papers' method on a frozen SigLIP2. docs/ranking.md has the formulas."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmsearch.encoders.base import DualEncoder, ImageEncoder
from mmsearch.errors import ModelError
from mmsearch.index.regions import Box, RegionQueries, has_regions
from mmsearch.method import Likelihoods, Reconstruction, both_ways, word_gains
from mmsearch.models.adaptation import Adaptations
from mmsearch.models.captioner import DEFAULT_CAPTIONER, Captioner, load_captioner
from mmsearch.models.checkpoint import Checkpoint
from mmsearch.models.confidence import Confidence, Cutoff
from mmsearch.models.default.likelihood import WordScores, word_scores
from mmsearch.models.default.network import BACKWARD, FORWARD, CaptionNetwork, NetworkShape
from mmsearch.models.default.visual import Bank, Correction, Familiarity
from mmsearch.models.default.vocabulary import (
    PHRASE_WORDS,
    UNKNOWN,
    Vocabulary,
    as_bare_phrase,
    is_phrase,
    length_in_words,
    split_words,
)
from mmsearch.models.default.writing import write
from mmsearch.models.scorer import (
    Direction,
    Pairs,
    Scorer,
    WordGains,
)
from mmsearch.models.things import head_start, region_in, shipped_things, unit
from mmsearch.runtime.progress import progress_bar

DIRECTIONS = {"forward": (FORWARD,), "backward": (BACKWARD,), "both": (FORWARD, BACKWARD)}
BEAM_SIZE = 3
PHOTOS_CAPTIONED_AT_ONCE = 32
THING_WORDS = 3


@dataclass(frozen=True)
class Fusion:
    """The few numbers that are fitted on validation data."""

    photo_bias: float = 0.0
    sentence_bias: float = 0.0
    text_weight: float = 0.0
    strange_photo: float = 0.0  # at this familiarity T has no weight,
    familiar_photo: float = 1.0  # and from this one all of it
    strange_wording: float = -6.0  # the same for a sentence's log-prior by the word
    familiar_wording: float = -3.0
    caption_visual_weight: float = 0.0
    phrase_center: Sequence[float] = ()  # subtracted from the vector of a word or two
    phrase_bias: float = 0.0  # which would then outscore whole sentences, but for this
    cutoffs: Mapping[str, Any] = field(default_factory=dict)  # for a "phrase" and a "sentence"


class Reading(NamedTuple):
    """What the network makes of sentences, as arrays of [pairs]."""

    log_likelihood: np.ndarray
    text_score: np.ndarray
    wording: np.ndarray  # the log-prior by the word


@dataclass(frozen=True)
class Drafts:
    """A photo's candidate captions."""

    sentences: list[str]
    fluency: np.ndarray  # log-likelihood by the word, the mean of both directions
    visual_score: np.ndarray

    def best(self, visual_weight: float) -> str:
        return self.sentences[np.argmax(self.fluency + visual_weight * self.visual_score)]


class DefaultScorer(Scorer):
    encoder: DualEncoder
    rerank_depth = 16

    def __init__(
        self, checkpoint: Checkpoint, encoder: ImageEncoder, captioner: str = DEFAULT_CAPTIONER
    ) -> None:
        if not isinstance(encoder, DualEncoder):
            raise ModelError(
                f"The default recipe needs an encoder that reads text, not {encoder.name}."
            )
        config, tensors, device = checkpoint.config, checkpoint.tensors, encoder.device
        self.id, self.encoder = checkpoint.id, encoder
        self.captioner_name, self.checkpoint = captioner, checkpoint
        self.adaptations = Adaptations.of(checkpoint)
        self.fusion = Fusion(**config["fusion"])
        self.things = shipped_things() if has_regions(encoder.identity) else None
        if self.things:
            digest = hashlib.sha256((checkpoint.id + self.things.id).encode()).hexdigest()
            self.id = f"{config['recipe']}-{digest[:12]}"
        if captioner != DEFAULT_CAPTIONER:
            self.id += f"+{captioner}"
        self.vocabulary = Vocabulary(config["words"])
        with torch.random.fork_rng([]):  # initialising would draw the application's random numbers
            self.network = CaptionNetwork(NetworkShape(**config["network"]))
            self.correction = Correction(encoder.dimension)
        parts = nn.ModuleDict({"network": self.network, "correction": self.correction})
        parts.load_state_dict({name: tensors[name] for name in parts.state_dict()})
        parts.to(device).eval().requires_grad_(False)
        self.sentence_bank = Bank(tensors["sentence_bank"], device)
        self.photo_bank = Bank(tensors["photo_bank"], device)
        self.familiarity = Familiarity(self.photo_bank)
        self.photo_centre = self.familiarity.center

    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        bias = -self.fusion.photo_bias * self.sentence_bank.hubness(vectors)
        return self.adaptations.photo_bias(vectors, bias)

    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        queries, things, fusion = [*map(as_bare_phrase, sentences)], self.things, self.fusion
        encode = self.encoder.cached_sentences if cache else self.encoder.encode_sentences
        vectors = things.encode(queries, encode) if things else encode(queries)
        short = np.array([*map(is_phrase, queries)], bool)
        if len(centre := things.centre if things else np.array(fusion.phrase_center)):
            vectors[short] = unit(vectors[short] - centre)
        # The correction was learnt on whole sentences, and harms a query of a word or two.
        whole = np.array([len(split_words(query)) > PHRASE_WORDS for query in queries], bool)
        uncorrected = torch.from_numpy(vectors[whole]).to(self.encoder.device)
        vectors[whole] = self.correction(uncorrected).cpu().numpy()
        bias = -fusion.sentence_bias * self.photo_bank.hubness(vectors)
        bias[short] += things.constants.phrase_bias if things else fusion.phrase_bias
        plain = Reconstruction(vectors, bias)
        adapted = self.adaptations.reconstruct(sentences, plain)
        regions = things.queries(adapted.vectors, _lengths(queries)) if things else None
        return self._calibrated(queries, plain, adapted, regions)

    def region_terms(
        self, regions: np.ndarray, sentences: Sequence[str], vectors: np.ndarray
    ) -> np.ndarray | None:
        words = _lengths([*map(as_bare_phrase, sentences)])
        return self.things.queries(vectors, words).terms(regions) if self.things else None

    def region_in(self, regions: np.ndarray, box: Box) -> tuple[np.ndarray, RegionQueries] | None:
        vector = region_in(regions, box)
        return (vector, self.things.queries(vector[None], np.ones(1))) if self.things else None

    def is_thing(self, sentence: str) -> bool:
        return length_in_words(as_bare_phrase(sentence), articles=False) <= THING_WORDS

    def captioner(self) -> Captioner:
        return load_captioner(self.captioner_name, self.encoder.device)

    def split_words(self, sentence: str) -> list[str]:
        return split_words(sentence)

    def typical_queries(self) -> np.ndarray:
        return self.sentence_bank.vectors().numpy()

    def likelihoods(self, pairs: Pairs, direction: Direction = "both") -> Likelihoods:
        sentences = [self.vocabulary.encode(sentence) for sentence in pairs.sentences]
        likelihood, text, wording = self._read(pairs, sentences, direction)
        weight = self.fusion.text_weight * self._trust(pairs, sentences, wording)
        return Likelihoods(likelihood, text, weight)

    def wording(self, sentences: Sequence[str]) -> np.ndarray:
        """How like the training captions each sentence reads: its log-prior by the word."""
        pairs = Pairs.every(np.zeros((1, self.encoder.dimension), np.float32), sentences)
        return self._read(pairs, [*map(self.vocabulary.encode, sentences)], "both").wording

    @torch.inference_mode()
    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains:
        first, words = np.zeros(1, np.int64), self.vocabulary.encode(sentence)
        both = word_scores(self.network, vector[None], [words], first, first, DIRECTIONS["both"])
        forward, backward = (self._gains(each)[:-1, 0].cpu().numpy() for each in both)
        return WordGains(split_words(sentence), forward, backward[::-1])

    def caption(
        self, vectors: np.ndarray, *, beam_size: int | None, direction: Direction
    ) -> list[str]:
        drafts = self.drafts(vectors, beam_size or BEAM_SIZE, direction)
        return [each.best(self.fusion.caption_visual_weight) for each in drafts]

    def drafts(
        self, vectors: np.ndarray, beam_size: int, direction: Direction, *, cache: bool = False
    ) -> list[Drafts]:
        drafts: list[Drafts] = []
        with progress_bar("Captioning", total=len(vectors), unit="photo") as bar:
            for start in range(0, len(vectors), PHOTOS_CAPTIONED_AT_ONCE):
                batch = vectors[start : start + PHOTOS_CAPTIONED_AT_ONCE]
                written = write(self.network, batch, DIRECTIONS[direction], beam_size)
                for vector, beams in zip(batch[:, None], written, strict=True):
                    texts = [self.vocabulary.decode(words) for words in beams]
                    likelihood = self.likelihoods(Pairs.every(vector, texts), direction)
                    fluency = likelihood.log_likelihood / [len(words) + 1 for words in beams]
                    visual = self.visual_scores(vector, self.reconstruct(texts, cache=cache))
                    drafts.append(Drafts(texts, fluency, visual[0]))
                bar.update(len(batch))
        return drafts

    def _calibrated(
        self,
        queries: list[str],
        plain: Reconstruction,
        adapted: Reconstruction,
        regions: RegionQueries | None,
    ) -> Reconstruction:
        """With each query's confidence, and stand-ins that reach its cutoff where they should."""
        confidences, things = [], self.things
        for n, query in enumerate(queries):
            kind, vector = "phrase" if is_phrase(query) else "sentence", plain.vectors[n]
            if things and regions and kind == "phrase":
                biases = plain.bias[n] - self.fusion.photo_bias * things.constants.photo_hubness
                cutoff, visual, rise = things.cutoffs(vector) + [biases, biases, 0]
                regions.stand_in_slope[n], slope = max(rise, 0), things.constants.slope
                doubt = things.constants.without_regions
            elif kind in self.fusion.cutoffs:
                fitted, doubt = Cutoff(**self.fusion.cutoffs[kind]), 1
                cutoff, slope = fitted.of(vector, length_in_words(query)), fitted.slope
                at_full_weight = things.constants.sentence_term if things else 0
                visual = cutoff - (regions.weight[n] * at_full_weight if regions else 0)
            else:
                return replace(adapted, regions=regions)
            if regions:
                cutoff += head_start(regions.weight[n])
                rise = regions.stand_in_slope[n] * (visual - adapted.bias[n])
                regions.stand_in_offset[n] = cutoff - visual - rise
            confidences.append(Confidence(slope, float(-slope * cutoff), doubt))
        return replace(adapted, regions=regions, confidences=confidences)

    @torch.inference_mode()
    def _read(self, pairs: Pairs, sentences: list[list[int]], direction: Direction) -> Reading:
        ways = DIRECTIONS[direction]
        likelihood, gains, prior = np.zeros((3, len(ways), len(pairs.photo_index)), np.float32)
        for scores in word_scores(
            self.network, pairs.vectors, sentences, pairs.photo_index, pairs.sentence_index, ways
        ):
            way = ways.index(scores.direction)
            scores.add_to(likelihood[way], scores.likelihood)
            scores.add_to(gains[way], self._gains(scores))
            scores.add_to(prior[way], scores.prior)
        lengths = np.array([len(words) + 1 for words in sentences])[pairs.sentence_index]
        return Reading(both_ways(likelihood), both_ways(gains), both_ways(prior) / lengths)

    def _trust(self, pairs: Pairs, sentences: list[list[int]], wording: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each pair: whether the network knows such words, wording and photos."""
        fusion, lengths = self.fusion, np.array([len(words) for words in sentences])
        known = np.array([len(words) - words.count(UNKNOWN) for words in sentences])
        words = _ramp(known / np.maximum(lengths, 1), 0.6, 0.9) * _ramp(known, 1, 5)
        looks = _ramp(self.familiarity(pairs.vectors), fusion.strange_photo, fusion.familiar_photo)
        reads = _ramp(wording, fusion.strange_wording, fusion.familiar_wording)
        return words[pairs.sentence_index] * looks[pairs.photo_index] * reads

    def _gains(self, scores: WordScores) -> Tensor:
        return word_gains(scores.likelihood, scores.prior) * (scores.word != UNKNOWN)[:, None]


def _lengths(queries: Sequence[str]) -> np.ndarray:
    return np.array([*map(length_in_words, queries)])


def _ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    return np.clip((values - zero) / (one - zero), 0, 1).astype(np.float32)
