"""The shipped model's I: a corrected sentence vector, and a bias against hubs on each side."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsearch.encoders.kernels import fixed_linear

SHARPNESS = 50  # exp(50) fits in a float32
ROWS_AT_ONCE = 512
FAMILIAR_ROWS = 512  # of the photo bank: enough to tell a domain, and quick


class Correction(nn.Linear):
    """From the text tower's vector to the reconstruction. It starts as the identity."""

    center: Tensor

    def __init__(self, features: int) -> None:
        super().__init__(features, features)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)
        self.register_buffer("center", torch.zeros(features))

    def forward(self, input: Tensor) -> Tensor:
        return F.normalize(input + super().forward(input - self.center), dim=-1)


def as_bytes(vectors: np.ndarray) -> Tensor:
    """A bank is stored in int8, a row scaled to its own peak. Its length is known to be 1."""
    peaks = np.abs(vectors).max(1, keepdims=True)
    return torch.from_numpy(np.round(127 * vectors / peaks).astype(np.int8))


class Bank:
    """Fixed vectors of real photos or sentences, to measure other vectors against."""

    def __init__(self, stored: Tensor, device: torch.device) -> None:
        self.stored, self.device = stored, device
        self._cosines = fixed_linear(self.vectors().to(device))

    def vectors(self) -> Tensor:
        return F.normalize(self.stored.float())

    def hubness(self, vectors: np.ndarray) -> np.ndarray:
        """How near each vector is to everything: a soft maximum of its cosines to the bank."""
        if not len(vectors):
            return np.zeros(0, np.float32)
        rows = torch.from_numpy(np.require(vectors, np.float32, ["C", "W"]))
        sums = [
            self._cosines(part.to(self.device)).mul_(SHARPNESS).exp_().mean(1)
            for part in rows.split(ROWS_AT_ONCE)
        ]
        return (torch.cat(sums).log() / SHARPNESS).cpu().numpy()


class Familiarity:
    """How much a photo resembles the training photos, compared after subtracting their mean."""

    def __init__(self, photos: Bank) -> None:
        rows = F.normalize(photos.stored[:FAMILIAR_ROWS].float())
        self.center = rows.mean(0).numpy()
        self.bank = Bank(rows - rows.mean(0), photos.device)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.bank.hubness(F.normalize(torch.from_numpy(vectors - self.center)).numpy())
