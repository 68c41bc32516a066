"""Checks on the arguments that several public calls share."""

import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from mmsearch.errors import InputError

if TYPE_CHECKING:
    import numpy as np

Effort = Literal["fast", "standard", "deep"]
Depth = int | Literal["all"] | None

MAX_SENTENCE_CHARACTERS = 10_000
DUPLICATE_SIMILARITY = 0.93


def warn(message: str) -> None:
    """As coming from the user's own line, however deep in the package it is noticed."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mmsearch."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def as_list(items: Any) -> list[Any]:
    """One item is accepted wherever a list is. Text, bytes and streams are single items."""
    single = isinstance(items, str | bytes | bytearray | memoryview | os.PathLike | dict)
    if single or hasattr(items, "read") or not isinstance(items, Iterable):
        return [items]
    return list(items)


def as_array(given: Any) -> "np.ndarray":
    """Also from tensors that require gradients, and from a Series or a generator of vectors."""
    import numpy as np

    if hasattr(given, "detach"):
        return np.asarray(given.detach().float().cpu())
    items = given.tolist() if getattr(given, "dtype", None) == np.dtype(object) else given
    if isinstance(items, list | tuple | Iterator):
        items = [as_array(each) if hasattr(each, "detach") else each for each in items]
    return np.asarray(items)


def check_sentences(sentences: Any) -> list[str]:
    """One or many sentences as a list, each of them text that says something."""
    checked = []
    for sentence in as_list(sentences):
        if not isinstance(sentence, str):
            raise InputError(
                f"A sentence must be a str, not {type(sentence).__name__}. "
                "To search with a photo, pass image=."
            )
        if len(sentence) > MAX_SENTENCE_CHARACTERS:
            raise InputError(
                f"A sentence of {len(sentence):,} characters is over the limit of "
                f"{MAX_SENTENCE_CHARACTERS:,}. Shorten it: only about 50 words are read."
            )
        if not sentence.strip(" \ufeff\u200b").strip():
            raise InputError("The sentence is empty. Describe a photo, such as 'a dog in a lake'.")
        # Lone surrogates, as from a command line in another encoding, cannot be stored.
        checked.append(sentence.encode(errors="replace").decode())
    return checked


def check_count(name: str, value: Any, *, least: int = 1, most: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        allowed = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number, {allowed}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (allowed := list(choices)):
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def check_effort(effort: Any, rerank: Any) -> None:
    check_choice("effort", effort, get_args(Effort))
    if rerank is not None and rerank != "all":
        check_count("rerank (unless it is 'all')", rerank, least=0)


def check_confidence(least: Any) -> float | None:
    if least is not None and not (isinstance(least, Real) and 0 <= float(least) <= 1):
        raise InputError(f"min_confidence must be from 0 to 1, not {least!r:.80}.")
    return None if least is None else float(least)


def check_text_weight(weight: Any) -> float | None:
    if weight is None:
        return None
    if (
        isinstance(weight, bool)
        or not isinstance(weight, Real)
        or not 0 <= float(weight) < math.inf
    ):
        raise InputError(f"text_weight must be a number, 0 or more, not {weight!r:.80}.")
    return float(weight)


def as_user_path(path: Any, purpose: str) -> Path:
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise InputError(f"{purpose} is named by a path, not by {path!r:.80}.")
    return Path(os.path.expanduser(text))
