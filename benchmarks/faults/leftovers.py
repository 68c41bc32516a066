"""Look in files for what a removal should have erased."""

from pathlib import Path

import numpy as np


def written_bytes(*folders: Path) -> bytes:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return b"".join(file.read_bytes() for file in files)


def traces(vector: np.ndarray) -> list[bytes]:
    """Its start and its end, in full and in half precision."""
    pieces = (vector[:8], vector[-8:])
    return [piece.astype(kind).tobytes() for kind in ("<f4", "<f2") for piece in pieces]
