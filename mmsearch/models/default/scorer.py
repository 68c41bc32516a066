"""The shipped model: the papers' method on a frozen SigLIP2. docs/ranking.md has the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.encoders.base import DualEncoder, ImageEncoder
from mmsearch.errors import ModelError
from mmsearch.models.adaptation import Adaptations
from mmsearch.models.captioner import DEFAULT_CAPTIONER, Captioner, load_captioner
from mmsearch.models.checkpoint import Checkpoint
from mmsearch.models.confidence import Confidence
from mmsearch.models.default.calibration import Calibration, calibrated, in_one_step, traits_of
from mmsearch.models.default.likelihood import WordScores, word_scores
from mmsearch.models.default.network import BACKWARD, FORWARD, CaptionNetwork, NetworkShape
from mmsearch.models.default.phrases import PHRASE_WORDS, as_bare_phrase, as_query, is_phrase
from mmsearch.models.default.visual import Bank, Correction, Familiarity
from mmsearch.models.default.vocabulary import UNKNOWN, Vocabulary, split_words
from mmsearch.models.default.writing import write
from mmsearch.models.scorer import (
    Direction,
    Likelihoods,
    Pairs,
    Reconstruction,
    Scorer,
    WordGains,
)
from mmsearch.runtime.progress import progress_bar

DIRECTIONS = {"forward": (FORWARD,), "backward": (BACKWARD,), "both": (FORWARD, BACKWARD)}
BEAM_SIZE = 3
PHOTOS_CAPTIONED_AT_ONCE = 32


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
    usual_score: Sequence[float] = ()  # from such a vector to the score of its right photos
    calibration: Calibration = field(default_factory=dict)
    confidence: Sequence[float] = ()  # in place of these four, in checkpoints from version 0.1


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
        if captioner != DEFAULT_CAPTIONER:
            self.id += f"+{captioner}"
        self.fusion = Fusion(**config["fusion"])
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

    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        bias = -self.fusion.photo_bias * self.sentence_bank.hubness(vectors)
        return self.adaptations.photo_bias(vectors, bias)

    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        encode = self.encoder.cached_sentences if cache else self.encoder.encode_sentences
        center = np.array(self.fusion.phrase_center, np.float32)
        queries = [*map(as_bare_phrase if len(center) else as_query, sentences)]
        vectors = encode(queries)
        short = np.array([*map(is_phrase, queries)], bool)
        if len(center):
            vectors[short] = F.normalize(torch.from_numpy(vectors[short] - center)).numpy()
        # The correction was learnt on whole sentences, and harms a query of a word or two.
        whole = np.array([len(split_words(query)) > PHRASE_WORDS for query in queries], bool)
        plain = torch.from_numpy(vectors[whole]).to(self.encoder.device)
        vectors[whole] = self.correction(plain).cpu().numpy()
        bias = -self.fusion.sentence_bias * self.photo_bank.hubness(vectors)
        bias[short] += self.fusion.phrase_bias
        return self.adaptations.reconstruct(sentences, Reconstruction(vectors, bias))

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
        return self._read(pairs, [*map(self.vocabulary.encode, sentences)], "both")[2]

    @torch.inference_mode()
    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains:
        first, words = np.zeros(1, np.int64), self.vocabulary.encode(sentence)
        both = word_scores(self.network, vector[None], [words], first, first, DIRECTIONS["both"])
        forward, backward = (self._gains(each)[:-1, 0].cpu().numpy() for each in both)
        return WordGains(split_words(sentence), forward, backward[::-1])

    def confidence(
        self, sentence: str, vector: np.ndarray, best: float, photos: int
    ) -> Confidence | None:
        if self.fusion.confidence:
            return in_one_step(self.fusion.confidence, sentence, best, photos)
        query = as_bare_phrase(sentence)
        traits = traits_of(query, vector, self.photo_bank, self.fusion.usual_score)
        return calibrated(self.fusion.calibration, query, traits, best, photos)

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

    @torch.inference_mode()
    def _read(self, pairs: Pairs, sentences: list[list[int]], direction: Direction) -> np.ndarray:
        """Each pair's log-likelihood, T and `wording`, [3, pairs]."""
        terms, ways = np.zeros((3, len(pairs.photo_index)), np.float32), DIRECTIONS[direction]
        for scores in word_scores(
            self.network, pairs.vectors, sentences, pairs.photo_index, pairs.sentence_index, ways
        ):
            by_word = scores.likelihood, self._gains(scores), scores.prior
            for totals, values in zip(terms, by_word, strict=True):
                scores.add_to(totals, values / len(ways))
        terms[2] /= np.array([len(words) + 1 for words in sentences])[pairs.sentence_index]
        return terms

    def _trust(self, pairs: Pairs, sentences: list[list[int]], wording: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each pair: whether the network knows such words, wording and photos."""
        fusion, lengths = self.fusion, np.array([len(words) for words in sentences])
        known = np.array([len(words) - words.count(UNKNOWN) for words in sentences])
        words = _ramp(known / np.maximum(lengths, 1), 0.6, 0.9) * _ramp(known, 1, 5)
        looks = _ramp(self.familiarity(pairs.vectors), fusion.strange_photo, fusion.familiar_photo)
        reads = _ramp(wording, fusion.strange_wording, fusion.familiar_wording)
        return words[pairs.sentence_index] * looks[pairs.photo_index] * reads

    def _gains(self, scores: WordScores) -> Tensor:
        return (scores.likelihood - scores.prior) * (scores.word != UNKNOWN)[:, None]


def _ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    return np.clip((values - zero) / (one - zero), 0, 1).astype(np.float32)
