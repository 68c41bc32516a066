"""The public face of a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmsearch.arguments import check_choice, check_count, check_sentences
from mmsearch.errors import InputError
from mmsearch.method import TEXT, VISUAL, total
from mmsearch.models.scorer import Direction, Pairs, Scorer
from mmsearch.photos.given import as_images

DIRECTIONS = ("both", "forward", "backward")


@dataclass(frozen=True)
class Scores:
    """Arrays of [images, sentences]; higher is better.

    >>> model.score(["a.jpg", "b.jpg"], "a dog").total.argmax(axis=0)
    """

    total: np.ndarray
    text_score: np.ndarray | None  # None for an encoder without a caption model
    visual_score: np.ndarray  # I, with its biases
    log_likelihood: np.ndarray | None
    terms: dict[str, np.ndarray] = field(default_factory=dict)  # they sum to the total


class Model:
    """A caption model on an image encoder. Get one from `mmsearch.load_model`.

    An image is a path, bytes, a binary stream, a PIL image, a NumPy array or a hit.

    >>> model = mmsearch.load_model()
    >>> model.caption("dog.jpg")
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def __repr__(self) -> str:
        return f"<mmsearch.Model {self.id}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as the call that loaded it, and not as its weights."""
        return (self._scorer.reload, ()) if self._scorer.reload else (Model, (self._scorer,))

    @property
    def id(self) -> str:
        """Names the weights, and changes whenever a score could.

        >>> mmsearch.load_model().id
        """
        return self._scorer.id

    def encode_images(self, images: Any) -> np.ndarray:
        """Visual vectors of unit length, [images, features].

        >>> photos.add_vectors(model.encode_images(["a.jpg", "b.jpg"]), ids=["a", "b"])
        """
        return self._scorer.encoder.encode_images(as_images(images))

    def reconstruct(self, sentences: Any) -> np.ndarray:
        """The visual vector that each sentence calls to mind, [sentences, features].

        >>> model.encode_images("dog.jpg") @ model.reconstruct(["a dog", "a cat"]).T
        """
        return self._scorer.reconstruct(check_sentences(sentences)).vectors

    def score(self, images: Any, sentences: Any, *, direction: Direction = "both") -> Scores:
        """Score every image with every sentence, reading in one `direction` or both.

        >>> model.score("dog.jpg", ["a dog", "a cat"]).total
        """
        check_choice("direction", direction, DIRECTIONS)
        scorer, texts = self._scorer, check_sentences(sentences)
        vectors, regions = scorer.encoder.images_with_regions(as_images(images))
        shape = (len(vectors), len(texts))
        if 0 in shape:
            empty = np.zeros(shape, np.float32)
            return Scores(empty, empty, empty, empty, {VISUAL: empty})
        read = scorer.reconstruct(texts)
        terms = scorer.visual_terms(vectors, regions, read)
        visual, text_score, log_likelihood = terms[VISUAL], None, None
        if scorer.has_text_score:
            text = scorer.likelihoods(Pairs.every(vectors, texts), direction)
            terms[TEXT], text_score, log_likelihood = (
                each.reshape(shape) for each in (text.term, text.text_score, text.log_likelihood)
            )
        score, photo_bias = total(terms), scorer.photo_bias(vectors)[:, None]
        terms[VISUAL] = visual - photo_bias - read.bias
        terms["photo_hubness"] = np.broadcast_to(photo_bias, shape).copy()
        terms["sentence_hubness"] = np.broadcast_to(read.bias, shape).copy()
        return Scores(score, text_score, visual, log_likelihood, terms)

    def caption(
        self,
        images: Any,
        *,
        beam_size: int | None = None,
        direction: Direction = "both",
        effort: str = "standard",
    ) -> list[str]:
        """One caption an image. `effort="deep"` asks the pretrained captioner instead.

        >>> model.caption(["a.jpg", "b.jpg"], beam_size=5)
        """
        check_choice("direction", direction, DIRECTIONS)
        check_choice("effort", effort, ("standard", "deep"))
        if beam_size is not None:
            check_count("beam_size", beam_size, most=100)
        if effort == "deep":
            if direction == "backward":
                raise InputError('effort="deep" writes only forwards. Leave direction= out.')
            return self._scorer.captioner().caption(as_images(images), beam_size=beam_size or 1)
        vectors = self.encode_images(images)
        if not len(vectors):
            return []
        return self._scorer.caption(vectors, beam_size=beam_size, direction=direction)


def scorer_of(model: Model) -> Scorer:
    """The inside of a model, for the rest of the package."""
    return model._scorer
