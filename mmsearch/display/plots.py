"""The papers' figures: what a network's units do as it reads a sentence about a photo."""

import io
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmsearch.arguments import check_choice, check_count, check_sentences
from mmsearch.errors import InputError, MissingExtraError
from mmsearch.models.model import Model, scorer_of
from mmsearch.models.scorer import Direction
from mmsearch.papers.networks.bi_lstm import BiLstm, Trace
from mmsearch.papers.networks.visual_memory import VisualMemory
from mmsearch.papers.networks.vocabulary import Steps
from mmsearch.papers.scorer import PaperScorer

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise MissingExtraError("Plotting", "notebook") from error


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it without pyplot, whose state is the application's."""
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def plot_gates(
    model: Model,
    image: Any,
    *,
    sentence: str | None = None,
    direction: Direction = "forward",
    units: int = 32,
) -> Figure:
    """The T-LSTM's input, gates, cell state and output over time (Wang et al., figure 6).

    The model is a Bi-LSTM. It reads `sentence`, or else its own caption of `image`.

    >>> plot_gates(mmsearch.load_model("runs/bi-lstm"), "dog.jpg").savefig("gates.png")
    """
    check_choice("direction", direction, ("forward", "backward"))
    check_count("units", units)
    words, layers = activations(model, image, sentence, direction, BiLstm)
    panels = {"input x": "embedding", "input gate i": "T-LSTM input_gate"}
    panels |= {"forget gate f": "T-LSTM forget_gate", "cell state c": "T-LSTM cell"}
    panels |= {"output gate o": "T-LSTM output_gate", "output h": "T-LSTM hidden"}
    figure = _Figure(figsize=(13, 7), layout="constrained")
    for axes, (title, name) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        _heat_map(axes, layers[name][:, :units].T, title)
        axes.set_xticks(range(len(words)), words, rotation=90, parse_math=False)
        axes.set_ylabel("unit")
    return figure


def plot_hidden_units(
    model: Model, image: Any, *, sentence: str | None = None, units: int = 96
) -> Figure:
    """Each layer of a Bi-LSTM over time, in each direction (Wang et al., figure 7).

    >>> plot_hidden_units(mmsearch.load_model("runs/bi-lstm"), "dog.jpg").savefig("units.png")
    """
    check_count("units", units)
    directions = _scorer(model, BiLstm).network.directions
    figure = _Figure(figsize=(14, 3.6 * len(directions)), layout="constrained")
    rows = figure.subfigures(len(directions), squeeze=False)[:, 0]
    image = image.read() if hasattr(image, "read") else image  # each direction reads it
    for row, direction in zip(rows, directions, strict=True):
        words, layers = activations(model, image, sentence, direction, BiLstm)
        shown = {name.removesuffix(" hidden"): name for name in layers if name.endswith("hidden")}
        shown["softmax"] = "softmax"
        row.suptitle(direction)
        for axes, (title, name) in zip(row.subplots(1, len(shown)), shown.items(), strict=True):
            _over_words(axes, layers[name][:, :units], title, words)
        axes.set_xlabel("next word's index")
    return figure


def plot_visual_memory(model: Model, image: Any, *, sentence: str | None = None) -> Figure:
    """The hidden units s and the visual memory u over time (Chen & Zitnick, figure 2).

    >>> plot_visual_memory(mmsearch.load_model("runs/visual-memory"), "dog.jpg").savefig("u.png")
    """
    words, layers = activations(model, image, sentence, "forward", VisualMemory)
    figure = _Figure(figsize=(6 * len(layers), 4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(layers), squeeze=False)[0], layers, strict=True):
        _over_words(axes, layers[name], name, words)
    return figure


@torch.inference_mode()
def activations(
    model: Model, image: Any, sentence: str | None, direction: Any, kind: type
) -> tuple[list[str], dict[str, Tensor]]:
    """The word read at each step, and each layer's values, [steps, units]."""
    scorer = _scorer(model, kind)
    scorer.directions(direction)
    vectors, network = scorer.encoder.encode_images([image]), scorer.network
    if sentence is None:
        sentence = scorer.caption(vectors, beam_size=None, direction=direction)[0]
    numbers = scorer.vocabulary.encode(" ".join(check_sentences(sentence)))
    steps = Steps.of([numbers], scorer.encoder.device, backward=direction == "backward")
    seen = network.see(scorer.standardise(vectors)[:, None], direction)
    if isinstance(network, VisualMemory):
        parts = network.hidden(steps.words, steps.sizes, seen).split(network.config.units, -1)
        layers = dict(zip(("s", "u"), parts, strict=False))
    else:
        reader, trace = network.reader(direction), Trace()
        hidden = reader(steps.words, steps.sizes, seen, {}, trace)
        layers = {"embedding": reader.embedding(steps.words)[:, None]}
        for layer, cells in trace.items():
            for name, values in zip(cells[0]._fields, zip(*cells, strict=True), strict=True):
                layers[f"{layer} {name}"] = torch.cat(values)
        layers["softmax"] = network.next_word(hidden).exp()
    words = ["<start>", *(scorer.vocabulary.words[word] for word in steps.words[1:].tolist())]
    return words, {name: values[:, 0].cpu() for name, values in layers.items()}


def _scorer(model: Model, kind: type) -> PaperScorer:
    scorer = scorer_of(model) if isinstance(model, Model) else None
    if not isinstance(scorer, PaperScorer) or not isinstance(scorer.network, kind):
        recipe = "bi-lstm" if kind is BiLstm else "visual-memory"
        raise InputError(
            f"This plot shows a model such as {recipe}, not {model!r}. "
            f"Train one with: mmsearch train {recipe} DATASET_FOLDER --out runs/{recipe}"
        )
    return scorer


def _heat_map(axes: Any, values: Tensor, title: str) -> None:
    limit = float(values.abs().max())
    signed = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    colours = signed if values.min() < 0 else {"cmap": "viridis", "vmin": 0, "vmax": 1}
    picture = axes.imshow(values.numpy(), aspect="auto", interpolation="nearest", **colours)
    axes.figure.colorbar(picture, ax=axes)
    axes.set_title(title)


def _over_words(axes: Any, values: Tensor, title: str, words: Sequence[str]) -> None:
    _heat_map(axes, values, title)
    axes.set_yticks(range(len(words)), words, parse_math=False)
    axes.set_xlabel("unit")
