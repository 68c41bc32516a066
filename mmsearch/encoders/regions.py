"""From a photo's patches to its regions. index/regions.py describes the bytes.

SigLIP's pooling head is run on each patch alone, which puts the patch in the sentences' space.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from mmsearch.encoders.int8 import Int8Linear
from mmsearch.encoders.kernels import Operation, fixed_linear
from mmsearch.encoders.weights import Weights
from mmsearch.index.regions import COUNT, LEVELS

# By `python -m benchmarks.ranking.region_basis`. Stored regions depend on it, so it never changes.
BASIS = Path(__file__).with_name("region_basis.safetensors")
ITERATIONS = 3


def patch_head(weights: Weights, *, int8: bool) -> Operation:
    """From the tower's tokens to unit vectors. Attention over one token returns its value."""

    def linear(weight: Tensor, bias: Tensor) -> Operation:
        if not int8:
            return fixed_linear(weight, bias)
        layer = nn.Linear(1, 1, device="meta")
        layer.weight, layer.bias = nn.Parameter(weight, False), nn.Parameter(bias, False)
        return Int8Linear(layer)

    def stored(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"head.{name}weight"], weights[f"head.{name}bias"]

    value, value_bias = (each.chunk(3)[2] for each in stored("attention.in_proj_"))
    out, out_bias = stored("attention.out_proj.")
    attend = linear(out @ value, out @ value_bias + out_bias)
    norm, mlp_norm = weights.norm("post_layernorm"), weights.norm("head.layernorm")
    up, down = linear(*stored("mlp.fc1.")), linear(*stored("mlp.fc2."))

    def head(tokens: Tensor) -> Tensor:
        x = attend(norm(tokens))
        return F.normalize((x + down(F.gelu(up(mlp_norm(x))))).float(), dim=-1)

    return head


def cluster(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Each photo's regions, of unit length, and each patch's region, by spherical k-means.

    Each seed is the patch farthest from those before it, so a small odd thing gets a region.
    """
    cosines, photos = patches @ patches.mT, torch.arange(len(patches), device=patches.device)
    seeds = [nearest := cosines[photos, cosines.mean(1).argmax(1)]]
    while len(seeds) < COUNT:
        seeds.append(cosines[photos, nearest.argmin(1)])
        nearest = torch.maximum(nearest, seeds[-1])
    region = torch.stack(seeds, 2).argmax(2)
    for _ in range(ITERATIONS):
        members = F.one_hot(region, COUNT).float()  # [photos, patches, regions]
        products = cosines @ members
        lengths = (products * members).sum(1, keepdim=True).clamp(min=1e-9).sqrt()
        region = (products / lengths).argmax(2)
    return F.normalize(F.one_hot(region, COUNT).float().mT @ patches, dim=-1), region


def region_packer(device: torch.device) -> Callable[[Tensor], Tensor]:
    """From the patches' vectors, [photos, patches, features], to uint8 [photos, ROW_BYTES]."""
    centre, levels = _basis()["centre"].to(device), torch.tensor(LEVELS, device=device)
    project = fixed_linear(_basis()["regions"].to(device))
    shifts = torch.arange(0, 8, 2, dtype=torch.uint8, device=device)

    def pack(patches: Tensor) -> Tensor:
        regions, region_of = cluster(F.normalize(patches - centre, dim=-1))
        exact = project(regions)
        square = exact.square().mean(-1, keepdim=True)
        step = square.sqrt()
        codes = (exact > -step).byte() + (exact > 0) + (exact > step)
        # With this scale, rounding does not shrink the products with queries.
        scales = square[..., 0] / (levels[codes.long()] * exact).mean(-1).clamp(min=1e-12)
        packed = (codes.view(len(codes), -1, 4) << shifts).sum(-1, dtype=torch.uint8)
        return torch.cat([packed, scales.half().view(torch.uint8), region_of.byte()], 1)

    return pack


def region_queries(vectors: np.ndarray) -> np.ndarray:
    """Sentences' vectors in the coordinates of the stored regions."""
    return np.einsum("wf,qf->qw", _basis()["queries"].numpy(), vectors)  # the same in any batch


def region_vectors(coordinates: np.ndarray) -> np.ndarray:
    """Stored regions back in the sentences' space."""
    return coordinates @ _basis()["queries"].numpy()


@cache
def _basis() -> dict[str, Tensor]:
    return {name: tensor.float() for name, tensor in load_file(BASIS).items()}
