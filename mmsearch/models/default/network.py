"""The shipped caption network: a text LSTM each way, and a multimodal layer above them.

Unlike the M-LSTM of Wang et al., the multimodal layer is not recurrent. So a query runs through
the LSTMs once, and all its words meet all its candidates in one matrix product.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.models.class_softmax import ClassSoftmax
from mmsearch.models.default.vocabulary import BOUNDARY

FORWARD, BACKWARD = 0, 1


@dataclass(frozen=True)
class NetworkShape:
    words: int
    features: int = 768
    embedding: int = 256
    text: int = 256
    multimodal: int = 512
    output: int = 256
    class_size: int | None = None  # set once words are added, so that the old keep their classes


class CaptionNetwork(nn.Module):
    photo_mean: Tensor

    def __init__(self, shape: NetworkShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.words, shape.embedding)
        self.lstms = nn.ModuleList(nn.LSTM(shape.embedding, shape.text) for _ in range(2))
        self.contexts = nn.ModuleList(
            nn.Linear(shape.text, shape.multimodal + 2 * shape.output) for _ in range(2)
        )
        self.register_buffer("photo_mean", torch.zeros(shape.features))
        self.photo = nn.Linear(shape.features, shape.multimodal + shape.output)
        self.no_photo = nn.Parameter(torch.zeros(shape.multimodal + shape.output))  # for the prior
        self.merge = nn.Linear(shape.multimodal, shape.output)
        self.softmax = ClassSoftmax(shape.output, shape.words, shape.class_size)
        self.dropout = nn.Dropout(dropout)

    def see(self, vectors: Tensor) -> Tensor:
        """[photos, features] to [photos, multimodal + output], once a photo."""
        return self.photo((vectors - self.photo_mean) * self.shape.features**0.5)

    def read(self, sentences: list[list[int]], direction: int) -> tuple[Tensor, Tensor]:
        """The context of each word and of the closing boundary, and the word to predict.

        Both are flat, [tokens, ...], sentence after sentence, each in reading order.
        """
        longest, step = max(map(len, sentences)) + 2, 1 if direction == FORWARD else -1
        rows = [[BOUNDARY, *words[::step], BOUNDARY] for words in sentences]
        padded = torch.tensor([row + [-1] * (longest - len(row)) for row in rows])
        padded = padded.to(self.no_photo.device)  # [sentences, steps]
        inputs, targets = padded[:, :-1].clamp(min=0), padded[:, 1:]
        hidden, _ = self.lstms[direction](self.embedding(inputs.T))  # [steps, sentences, text]
        hidden = self.dropout(hidden.transpose(0, 1)[targets >= 0])
        return self.contexts[direction](hidden), targets[targets >= 0]

    def combine(self, context: Tensor, photo: Tensor) -> Tensor:
        """The multimodal layer. The two broadcast; the result is [..., output]."""
        mixed, output = self.shape.multimodal, self.shape.output
        text_mixed, text_direct, gate = context.split([mixed, output, output], -1)
        photo_mixed, photo_direct = photo.split([mixed, output], -1)
        merged = self.merge(F.relu(text_mixed + photo_mixed))
        # The gate lets the photo name a word directly wherever the grammar calls for one.
        return torch.addcmul(merged + text_direct, gate.sigmoid(), photo_direct)

    def step(
        self, word: Tensor, photo: Tensor, hidden: Tensor, cell: Tensor, direction: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For writing: the next word's log-probabilities [rows, words], and the new state."""
        state = (hidden[None].contiguous(), cell[None].contiguous())
        _, (hidden, cell) = self.lstms[direction](self.embedding(word)[None], state)
        context = self.contexts[direction](hidden[0])
        return self.softmax(self.combine(context, photo)), hidden[0], cell[0]
