"""The paper recipes' settings, and their named presets."""

import math
from dataclasses import dataclass, replace
from numbers import Real

from mmsearch.arguments import check_choice, check_count
from mmsearch.errors import InputError
from mmsearch.models.model import DIRECTIONS
from mmsearch.papers.cnn import ARCHITECTURES, ENCODERS
from mmsearch.papers.networks.generation import CHOICES


@dataclass(frozen=True)
class PaperSettings:
    """The defaults are the Bi-LSTMs' "small" preset. docs/papers.md explains each."""

    encoder: str = "resnet50"
    units: int = 256
    min_count: int | None = None  # None: the paper's, or 1 on very little data
    epochs: int = 6
    patience: int = 2
    batch_size: int = 128
    optimizer: str = "adam"
    learning_rate: float = 0.003
    momentum: float = 0.9
    weight_decay: float = 0.1
    halving: bool = True
    averaging: bool = True
    init_range: float | None = None
    dropout: float = 0.3
    image_dropout: float = 0.4
    blank_rate: float = 0.08
    augment: bool = False
    fine_tune: bool = False
    cnn_learning_rate: float = 1e-5
    beam_size: int | None = 3
    direction: str = "both"
    choice: str = "normalised"
    reconstruction_weight: float = 0.1
    buckets: int = 2**16


_PLAIN_SGD = PaperSettings(
    optimizer="sgd", averaging=False, image_dropout=0, blank_rate=0, cnn_learning_rate=1e-4
)
WANG_PRESETS = {
    "small": PaperSettings(),
    "paper": replace(
        _PLAIN_SGD,
        units=1000,
        min_count=5,
        epochs=35,
        patience=3,
        batch_size=150,
        learning_rate=0.01,
        weight_decay=0.0005,
        halving=False,
        init_range=0.08,
        dropout=0.5,
        beam_size=1,
        choice="paper",
    ),
}
CHEN_PRESETS = {
    "small": PaperSettings(units=100, epochs=5, learning_rate=0.006, beam_size=None),
    "paper": replace(
        _PLAIN_SGD,
        units=100,
        epochs=30,
        patience=3,
        batch_size=1,
        learning_rate=0.1,
        momentum=0,
        weight_decay=0,
        dropout=0,
        beam_size=None,
    ),
}


def checked(settings: PaperSettings) -> PaperSettings:
    values = dict(vars(settings))
    choices = {"encoder": ENCODERS, "optimizer": ("adam", "sgd")}
    for name, allowed in {**choices, "direction": DIRECTIONS, "choice": CHOICES}.items():
        check_choice(name, values[name], allowed)
    for name in ("halving", "averaging", "augment", "fine_tune"):
        check_choice(name, values[name], (True, False))
        values[name] = bool(values[name])
    given = {name for name, value in values.items() if value is not None}
    for name in {"epochs", "patience", "batch_size", "buckets"} | given & {"min_count"}:
        values[name] = check_count(name, values[name])
    values["units"] = check_count("units", values["units"], least=2)
    if "beam_size" in given:
        values["beam_size"] = check_count("beam_size", values["beam_size"], most=100)
    shares = {"momentum", "dropout", "image_dropout", "blank_rate"}
    amounts = {"learning_rate", "cnn_learning_rate", "weight_decay", "reconstruction_weight"}
    for name in shares | amounts | given & {"init_range"}:
        value, limit = values[name], 1 if name in shares else math.inf
        if not isinstance(value, Real) or not 0 <= float(value) < limit:
            allowed_range = "from 0 to below 1" if name in shares else "0 or more"
            raise InputError(f"{name} must be a number, {allowed_range}, not {value!r}.")
        values[name] = float(value)
    if settings.fine_tune and settings.encoder not in ARCHITECTURES:
        raise InputError(f"fine_tune=True needs encoder= one of {', '.join(ARCHITECTURES)}.")
    return PaperSettings(**values)
