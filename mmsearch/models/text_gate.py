"""Whether a photo probably holds text, judged from its stored vector."""

import numpy as np

from mmsearch.encoders.base import DualEncoder, ImageEncoder

WITH_TEXT = (
    "a screenshot",
    "a screenshot of a chat",
    "a screenshot of a web page",
    "a receipt",
    "a scanned document",
    "a page of printed text",
    "a handwritten note",
    "a ticket or boarding pass",
    "a table of numbers",
    "a poster with text",
    "a sign with words on it",
    "a street sign",
    "a shop sign",
    "a shop front",
    "a menu",
    "a menu board",
    "a label with text",
    "a whiteboard with writing",
    "a business card",
    "a presentation slide",
    "a meme with a caption",
)
WITHOUT_TEXT = (
    "a photo of people",
    "a photo of an animal",
    "a photo of food",
    "a photo of a landscape",
    "a photo of a room",
    "a photo of a street",
    "a photo of a vehicle",
    "a photo of sports",
    "a photo of a plant",
)
# In cosine, of the best description with text over the best without. A sign is a small part of its
# photo, so the scene may lead a little. benchmarks/ranking/read_text.py shows what passes.
LEAST_LEAD = -0.02


class TextGate:
    """With an encoder that reads no sentences, every photo passes."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self._descriptions: np.ndarray | None = None
        if isinstance(encoder, DualEncoder):
            self._descriptions = encoder.encode_sentences(WITH_TEXT + WITHOUT_TEXT)

    def may_hold_text(self, vectors: np.ndarray) -> np.ndarray:
        if self._descriptions is None:
            return np.ones(len(vectors), bool)
        with_text, without = np.split(vectors @ self._descriptions.T, [len(WITH_TEXT)], axis=1)
        return with_text.max(axis=1) - without.max(axis=1) >= LEAST_LEAD
