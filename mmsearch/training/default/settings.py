"""What `train("default", ...)` and `train(model, ...)` take as keyword arguments."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

from mmsearch.arguments import check_count
from mmsearch.errors import InputError


@dataclass(frozen=True)
class DefaultSettings:
    epochs: int = 4
    batch_size: int = 192
    learning_rate: float = 0.003
    units: int = 256
    dropout: float = 0.1
    min_count: int = 5
    tune_on: str | None = None  # another data set, whose validation split also fits the weights


@dataclass(frozen=True)
class FineTuningSettings:
    """Of the caption network. The visual score's part has none: it is cross-validated."""

    epochs: int = 4
    batch_size: int = 32
    learning_rate: float = 0.001
    min_count: int = 1


Settings = TypeVar("Settings", DefaultSettings, FineTuningSettings)


def check_settings(kind: type[Settings], given: Mapping[str, Any]) -> Settings:
    defaults, checked = vars(kind()), {}
    for name, value in given.items():
        if name not in defaults:
            raise InputError(f"This training has no setting {name!r}. Use {', '.join(defaults)}.")
        if isinstance(defaults[name], int):
            value = check_count(name, value)
        elif isinstance(defaults[name], float):
            if not isinstance(value, Real) or not 0 <= float(value) < 1:
                raise InputError(f"{name} must be a number from 0 to below 1, not {value!r}.")
            value = float(value)
        elif value is not None and not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a data set's folder, not {value!r}.")
        checked[name] = value
    return kind(**checked)
