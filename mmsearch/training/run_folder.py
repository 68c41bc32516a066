"""The folder that a run writes to. It is never someone else's."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmsearch.errors import InputError, ModelError
from mmsearch.models.checkpoint import CONFIG, WEIGHTS, replace_file

STATE_FOLDER, RUN_FILE = "training", "run.json"


@contextmanager
def claim_folder(out: Path, identity: Mapping[str, Any]) -> Iterator[Path]:
    """Where the run keeps its state. A run with another `identity` is not resumed or replaced."""
    state = out / STATE_FOLDER
    if not (state / RUN_FILE).exists() and any((out / name).exists() for name in (CONFIG, WEIGHTS)):
        raise InputError(f"{out} already holds a model. Choose another out=, or delete it.")
    try:
        state.mkdir(parents=True, exist_ok=True)
        with FileLock(state / "run.lock", timeout=0):
            _check_identity(state / RUN_FILE, identity)
            for leftover in state.glob("*.safetensors.*.partial"):
                leftover.unlink()
            yield state
    except Timeout:
        raise ModelError(f"Another run is training in {out}. Choose another out=.") from None
    except OSError as error:
        raise ModelError(
            f"Cannot train in {out} ({error}). Check the path and the disk."
        ) from error


def _check_identity(path: Path, identity: Mapping[str, Any]) -> None:
    begun = any(path.parent.glob("*.safetensors")) or (path.parent.parent / WEIGHTS).exists()
    if not begun:
        replace_file(path, json.dumps(identity).encode())
    try:
        earlier = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is damaged ({error}). Choose another out=.") from error
    if changed := [name for name, value in identity.items() if earlier.get(name) != value]:
        was = ", ".join(f"{name}={earlier.get(name)!r}" for name in changed[:4])
        raise InputError(
            f"{path.parent.parent} holds a run with {was}. "
            "Give the same data and settings to resume it, or choose another out=."
        )
