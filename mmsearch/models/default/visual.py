"""The shipped model's I: a corrected sentence vector, and a bias against hubs on each side."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROWS_AT_ONCE = 1024


class Correction(nn.Linear):
    """From the text tower's vector to the reconstruction. It starts as the identity."""

    def __init__(self, features: int) -> None:
        super().__init__(features, features)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.normalize(input + super().forward(input).float(), dim=-1)


def as_bytes(vectors: np.ndarray) -> Tensor:
    """A bank is stored in int8, a row scaled to its own peak. Its length is known to be 1."""
    peaks = np.abs(vectors).max(1, keepdims=True)
    return torch.from_numpy(np.round(127 * vectors / peaks).astype(np.int8))


class Bank:
    """Fixed vectors of the other side. What lies near many of them is near every query."""

    def __init__(self, stored: Tensor, sharpness: float, device: torch.device) -> None:
        self.vectors, self.sharpness = F.normalize(stored.to(device).float()), sharpness

    def nearness(self, vectors: np.ndarray) -> np.ndarray:
        """A soft maximum of each vector's cosines to the bank, [vectors]."""
        rows = torch.from_numpy(np.require(vectors, np.float32, "CW"))
        peaks = [
            (part.to(self.vectors.device) @ self.vectors.T).mul_(self.sharpness).logsumexp(1)
            for part in rows.split(ROWS_AT_ONCE)
        ]
        return (
            torch.cat(peaks).cpu().numpy() - np.float32(np.log(len(self.vectors)))
        ) / self.sharpness
