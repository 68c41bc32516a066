"""The papers' networks behind the interface that ranks, and to and from their checkpoints."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmsearch.encoders.base import ImageEncoder
from mmsearch.errors import InputError
from mmsearch.method import Likelihoods, Reconstruction
from mmsearch.models.checkpoint import Checkpoint, write_checkpoint
from mmsearch.models.scorer import Direction, Pairs, Scorer, WordGains
from mmsearch.papers.cnn import Cnn, load_any_encoder
from mmsearch.papers.networks.generation import Usage
from mmsearch.papers.networks.network import PaperNetwork
from mmsearch.papers.networks.reconstruction import LinearReconstruction
from mmsearch.papers.networks.visual_memory import VisualMemory
from mmsearch.papers.networks.vocabulary import PaperVocabulary, Steps
from mmsearch.papers.recipes import RECIPES, Network, Paper, Recipe
from mmsearch.runtime.devices import choose_dtype

TILE_PHOTOS, TILE_PAIRS = 256, 1024
HALF_PRECISION_FROM = 20_000  # pairs: a search stays exact, a whole test set is faster
SENTENCES_AT_ONCE, BEAMS_AT_ONCE = 1024, 256
LINEAR = "head"  # what the stored tensors of a LinearReconstruction are named


class PaperScorer(Scorer):
    """I comes from the visual memory where there is one, and else from `linear`."""

    rerank_depth = 100

    def __init__(
        self,
        identifier: str,
        recipe: Recipe,
        encoder: ImageEncoder,
        vocabulary: PaperVocabulary,
        network: Network,
        linear: LinearReconstruction | None,
        usage: Usage,
    ) -> None:
        self.id, self.encoder, self.vocabulary, self.usage = identifier, encoder, vocabulary, usage
        self.recipe = recipe
        self.network = network.to(encoder.device).eval()
        self.linear = None if linear is None else linear.to(encoder.device)

    def standardise(self, vectors: np.ndarray) -> Tensor:
        tensor = torch.tensor(vectors, dtype=torch.float32, device=self.encoder.device)
        return self.network.standardise(tensor)

    def directions(self, direction: Direction) -> tuple[str, ...]:
        if direction == "both":
            return self.network.directions
        if direction not in self.network.directions:
            raise InputError(f"This model does not read {direction}. Leave direction= out.")
        return (direction,)

    def split_words(self, sentence: str) -> list[str]:
        return self.vocabulary.split(sentence)

    # Minus half a squared distance opens into a product, a sentence's bias and a photo's.

    @torch.inference_mode()
    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        if self.linear is None:
            # The plain error is least for ordinary photos, whatever the sentence. Leaving out
            # -|v|² / 2 measures it against the error of guessing the average photo.
            return np.zeros(len(vectors), np.float32)
        projected = self.standardise(vectors) @ self.linear.projection
        return (-projected.square().sum(1) / 2).cpu().numpy()

    @torch.inference_mode()
    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        encoded = [self.vocabulary.encode(sentence) for sentence in sentences]
        vectors = np.empty((len(encoded), self.encoder.dimension), np.float32)
        bias = np.empty(len(encoded), np.float32)
        order = _longest_first(encoded)
        for start in range(0, len(order), SENTENCES_AT_ONCE):
            rows = order[start : start + SENTENCES_AT_ONCE]
            recalled, squares = self._recall([encoded[row] for row in rows])
            recalled = recalled * self.network.scale
            vectors[rows] = recalled.cpu().numpy()
            bias[rows] = (-recalled @ self.network.mean - squares / 2).cpu().numpy()
        return Reconstruction(vectors, bias)

    def _recall(self, sentences: list[list[int]]) -> tuple[Tensor, Tensor]:
        if self.linear is not None:
            target = self.linear(sentences)
            return target @ self.linear.projection.T, target.square().sum(1)
        assert isinstance(self.network, VisualMemory) and self.network.u is not None
        steps = Steps.of(sentences, self.encoder.device)
        return self.network.recall(steps, self.network.u(steps.words, steps.sizes)[:, 0])

    @cached_property
    def _half_precision_network(self) -> PaperNetwork:
        if not self.recipe.paper.half_precision:
            return self.network
        return copy.deepcopy(self.network).to(choose_dtype(self.encoder.device))

    @torch.inference_mode()
    def likelihoods(self, pairs: Pairs, direction: Direction = "both") -> Likelihoods:
        """The mean of the directions (Wang et al., table 2). The prior is the average photo's."""
        directions, count = self.directions(direction), len(pairs.photo_index)
        network = self.network if count < HALF_PRECISION_FROM else self._half_precision_network
        used, sentence_index = np.unique(pairs.sentence_index, return_inverse=True)
        sentences = [self.vocabulary.encode(pairs.sentences[number]) for number in used]
        v = torch.nn.functional.pad(self.standardise(pairs.vectors), (0, 0, 0, 1))
        owners = np.r_[sentence_index, np.arange(len(used))]
        photos = np.r_[pairs.photo_index, np.full(len(used), len(v) - 1)]
        blind = not self.recipe.sees_photo
        first = count if blind else 0  # a network that sees no photo has only its prior
        totals, paper = np.zeros(len(owners), np.float32), self.recipe.paper
        for each in directions:
            seen = network.see(v.to(network.mean.dtype), each)
            scores = _score(paper, network, sentences, seen, owners[first:], photos[first:], each)
            totals[first:] += scores / len(directions)
        prior = totals[count:][sentence_index]
        given = prior if blind else totals[:count]
        return Likelihoods(given, given - prior, np.full(count, self.usage.text_weight, np.float32))

    @torch.inference_mode()
    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains:
        v = torch.nn.functional.pad(self.standardise(vector[None]), (0, 0, 0, 1))
        gains = {}
        for each in self.network.directions:
            backward = each == "backward"
            steps = Steps.of([self.vocabulary.encode(sentence)], v.device, backward=backward)
            both = self.network.word_log_probabilities(steps, self.network.see(v[None], each), each)
            gain = (both[:-1, 0] - both[:-1, 1]).cpu().numpy()
            gains[each] = gain[::-1] if backward else gain
        return WordGains(
            self.vocabulary.split(sentence), gains.get("forward"), gains.get("backward")
        )

    @torch.inference_mode()
    def caption(
        self, vectors: np.ndarray, *, beam_size: int | None, direction: Direction
    ) -> list[str]:
        directions, beam_size = self.directions(direction), beam_size or self.usage.beam_size
        usage, written = replace(self.usage, beam_size=beam_size), []
        for v in self.standardise(vectors).split(max(1, BEAMS_AT_ONCE // (beam_size or 1))):
            written += self.recipe.paper.write(self.network, v, directions, usage)
        return [self.vocabulary.decode(words) for words in written]


def paper_scorer(checkpoint: Checkpoint, encoder: ImageEncoder) -> PaperScorer:
    config, linear = checkpoint.config, None
    recipe = RECIPES[config["recipe"]]
    with torch.device("meta"):  # nothing is drawn from the caller's random numbers
        network = recipe.paper.network(recipe.paper.config(**config["network"]))
        if not recipe.reconstructs:
            linear = LinearReconstruction(network.config.words, network.config.features)
    network.load_state_dict(checkpoint.part("network"), assign=True)
    if linear is not None:
        linear.load_state_dict(checkpoint.part(LINEAR), assign=True)
    vocabulary, usage = PaperVocabulary(**config["vocabulary"]), Usage(**config["usage"])
    return PaperScorer(checkpoint.id, recipe, encoder, vocabulary, network, linear, usage)


def paper_encoder(checkpoint: Checkpoint, device: torch.device) -> ImageEncoder:
    """The CNN that was fine-tuned with this checkpoint, or else the encoder that it names."""
    name, weights = checkpoint.config["encoder"], checkpoint.part("encoder")
    return Cnn(name, device, weights) if weights else load_any_encoder(name, device)


def save_scorer(scorer: PaperScorer, folder: Path, record: Mapping[str, Any]) -> None:
    """`record` says how it was trained."""
    encoder = scorer.encoder
    parts = {
        "network": scorer.network.state_dict(),
        LINEAR: {} if scorer.linear is None else scorer.linear.state_dict(),
        "encoder": isinstance(encoder, Cnn) and encoder.tuned or {},
    }
    config = {
        "recipe": scorer.recipe.name,
        "encoder": encoder.architecture if isinstance(encoder, Cnn) else encoder.name,
        "encoder_identity": encoder.identity,
        "training": record,
        "network": asdict(scorer.network.config),
        "usage": asdict(scorer.usage),
        "vocabulary": asdict(scorer.vocabulary),
    }
    tensors = {f"{part}.{k}": v for part, weights in parts.items() for k, v in weights.items()}
    write_checkpoint(folder, config, tensors)


def _score(
    paper: Paper,
    network: PaperNetwork,
    sentences: Sequence[Sequence[int]],
    seen: Tensor,
    owners: np.ndarray,
    photos: np.ndarray,
    direction: str,
) -> np.ndarray:
    """The log-likelihood of each pair of sentences[owner] and seen[photo]."""
    whole_matrix = len(sentences) > 1 and len(owners) >= len(sentences) * len(seen)
    if paper.score_matrix and whole_matrix:
        return paper.score_matrix(network, sentences, seen, direction).cpu().numpy()[owners, photos]
    scores = np.empty(len(owners), np.float32)
    for tile in _tiles(owners, sentences):
        read = [sentences[owner] for owner in owners[tile[:, 0]]]
        shown = seen[torch.from_numpy(photos[tile]).to(seen.device)]
        scores[tile] = network.log_likelihood(read, shown, direction).cpu().numpy()
    return scores


def _longest_first(sentences: Sequence[Sequence[int]]) -> np.ndarray:
    return np.argsort([-len(sentence) for sentence in sentences], kind="stable")


def _tiles(owners: np.ndarray, sentences: Sequence[Sequence[int]]) -> Iterator[np.ndarray]:
    """Pair numbers in blocks of [sentences, photos], so that a row's text is read only once."""
    pairs_of = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum())
    by_width = defaultdict(list)
    for sentence in _longest_first(sentences):
        for row in np.array_split(pairs_of[sentence], -(-len(pairs_of[sentence]) // TILE_PHOTOS)):
            by_width[len(row)].append(row)
    for width, rows in by_width.items():
        for start in range(0, len(rows), TILE_PAIRS // width):
            yield np.stack(rows[start : start + TILE_PAIRS // width])
