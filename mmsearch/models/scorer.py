"""The one interface between a caption model and everything that ranks with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from mmsearch.encoders.base import ImageEncoder
from mmsearch.errors import ModelError
from mmsearch.index.regions import Box, RegionQueries
from mmsearch.method import (
    REGION,
    VISUAL,
    Likelihoods,
    Reconstruction,
    region_term,
    visual_score,
)
from mmsearch.models.captioner import Captioner

if TYPE_CHECKING:
    from mmsearch.models.large_encoder import LargeEncoder

Direction = Literal["both", "forward", "backward"]


@dataclass(frozen=True)
class Pairs:
    """Which photo to score with which sentence. Each is listed once, so its work is shared."""

    vectors: np.ndarray  # [photos, features]
    sentences: Sequence[str]
    photo_index: np.ndarray  # [pairs]
    sentence_index: np.ndarray  # [pairs]

    @classmethod
    def every(cls, vectors: np.ndarray, sentences: Sequence[str]) -> "Pairs":
        """All pairs, in the order of a [photos, sentences] matrix."""
        photo_index, sentence_index = np.indices((len(vectors), len(sentences))).reshape(2, -1)
        return cls(vectors, sentences, photo_index, sentence_index)


@dataclass(frozen=True)
class WordGains:
    """For each word, log P(word | photo, context) - log P(word | context).

    >>> photos.explain("a dog in a lake", hit).gains.forward
    """

    words: list[str]
    forward: np.ndarray | None
    backward: np.ndarray | None


class Scorer(ABC):
    """Photos are the encoder's unit vectors, float32. Every method may be called from threads."""

    id: str  # changes whenever a score could
    encoder: ImageEncoder
    rerank_depth: int
    has_text_score = True
    photo_centre: np.ndarray | None = None  # what all photos have in common
    # Both are set by `load_model`.
    folder: Path | None = None  # the checkpoint's
    reload: Callable[[], object] | None = None  # gives the same Model in another process

    @abstractmethod
    def photo_bias(self, vectors: np.ndarray) -> np.ndarray:
        """The photo's own term of I, [photos]."""

    @abstractmethod
    def reconstruct(self, sentences: Sequence[str], *, cache: bool = False) -> Reconstruction:
        """With `cache`, costly features of the sentences are kept on disk."""

    @abstractmethod
    def likelihoods(self, pairs: Pairs, direction: Direction = "both") -> Likelihoods:
        """T for any number of pairs, in bounded memory."""

    @abstractmethod
    def word_gains(self, vector: np.ndarray, sentence: str) -> WordGains: ...

    @abstractmethod
    def caption(
        self, vectors: np.ndarray, *, beam_size: int | None, direction: Direction
    ) -> list[str]:
        """One caption a photo. Without `beam_size`, the model's own."""

    def visual_scores(self, vectors: np.ndarray, sentences: Reconstruction) -> np.ndarray:
        """I with both biases, [photos, sentences]."""
        return visual_score(vectors, self.photo_bias(vectors), sentences)

    def visual_terms(
        self, vectors: np.ndarray, regions: np.ndarray | None, sentences: Reconstruction
    ) -> dict[str, np.ndarray]:
        """The terms that a shortlist is made by, each [photos, sentences]."""
        visual = self.visual_scores(vectors, sentences)
        region = region_term(regions, visual, sentences)
        return {VISUAL: visual} if region is None else {VISUAL: visual, REGION: region}

    def region_terms(
        self, regions: np.ndarray, sentences: Sequence[str], vectors: np.ndarray
    ) -> np.ndarray | None:
        """[photos, sentences], for sentences whose reconstructions' `vectors` were kept."""
        return None

    def region_in(self, regions: np.ndarray, box: Box) -> tuple[np.ndarray, RegionQueries] | None:
        """What lies in a box of one photo, as a query: its vector, and its region term."""
        return None

    def is_thing(self, sentence: str) -> bool:
        """Whether it names what a box can be drawn around, and not a whole scene."""
        return False

    def captioner(self) -> Captioner:
        """The pretrained model behind effort="deep", loaded."""
        raise ModelError(
            'effort="deep" builds on the default recipe\'s scores, and this model is of another. '
            "Leave effort= out, or use the default model."
        )

    def large_encoder(self) -> "LargeEncoder | None":
        """The second encoder of effort="deep". None if it cannot be had, or is the first."""
        from mmsearch.models.large_encoder import LARGE, load_large_encoder

        is_own = self.encoder.identity == LARGE.identity
        return None if is_own else load_large_encoder(self.encoder.device)

    def split_words(self, sentence: str) -> list[str]:
        """The words that its likelihood is a product over."""
        return sentence.split()

    def typical_queries(self) -> np.ndarray | None:
        """Reconstructions of ordinary sentences, for an approximate index to be trained with."""
        return None

    def warm_up(self) -> None:
        """Load the weights and run each path once."""
        side = self.encoder.side
        vectors = self.encoder.encode_pixels(np.zeros((1, side, side, 3), np.uint8))
        self.reconstruct(["a photo"])
        if self.has_text_score:
            self.likelihoods(Pairs.every(vectors, ["a photo"]))
