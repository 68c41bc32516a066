"""SigLIP2's two transformers in plain torch, for inference."""

import platform
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

WIDTH, HEADS, LAYERS, PATCH = 768, 12, 12, 16
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

Linear = Callable[[Tensor], Tensor]


def fixed_linear(weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Linear:
    """On a CPU, packed once for oneDNN: over twice as fast as torch's default on AMD's."""
    if weight.device.type == "cpu" and torch.backends.mkldnn.is_available() and IS_X86:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 512)
        after: tuple[str, list[float], str]
        after = ("gelu", [], "tanh") if gelu else ("none", [], "")
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *after)
    if gelu:
        return lambda x: F.gelu(F.linear(x, weight, bias), approximate="tanh")
    return lambda x: F.linear(x, weight, bias)


class Weights:
    """One tower's tensors, placed on a device as they are asked for."""

    def __init__(
        self, tensors: Mapping[str, Tensor], prefix: str, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.tensors, self.prefix, self.device, self.dtype = tensors, prefix, device, dtype

    def stored(self, name: str) -> Tensor:
        return self.tensors[f"{self.prefix}.{name}"]

    def __getitem__(self, name: str) -> Tensor:
        return self.stored(name).to(self.device, self.dtype, copy=True)

    def norm(self, name: str) -> Linear:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, 1e-6)

    def linear(self, *names: str, gelu: bool = False) -> Linear:
        """Several names make one fused projection."""
        parts = [self.stored(f"{name}.weight").to(self.device, self.dtype) for name in names]
        bias = torch.cat([self[f"{name}.bias"] for name in names])
        # Each spared copy shortens a cold start. Packing makes the one that is needed.
        return fixed_linear(torch.cat(parts) if len(parts) > 1 else parts[0], bias, gelu=gelu)


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int = HEADS) -> Tensor:
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    if q.device.type == "cpu" and q.dtype == torch.bfloat16:
        # Without AMX, torch's fused kernel runs at fp32's speed: half that of plain products.
        mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


class Layer:
    def __init__(self, weights: Weights, number: int, heads: int = HEADS) -> None:
        self.heads = heads
        name = f"encoder.layers.{number}"
        self.attention_norm = weights.norm(f"{name}.layer_norm1")
        self.qkv = weights.linear(*(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self.out = weights.linear(f"{name}.self_attn.out_proj")
        self.mlp_norm = weights.norm(f"{name}.layer_norm2")
        self.up = weights.linear(f"{name}.mlp.fc1", gelu=True)
        self.down = weights.linear(f"{name}.mlp.fc2")

    def __call__(self, x: Tensor, *, last_only: bool = False) -> Tensor:
        query, key, value = self.qkv(self.attention_norm(x)).chunk(3, -1)  # [batch, tokens, WIDTH]
        if last_only:
            x, query = x[:, -1:], query[:, -1:]
        x = self.out(attend(query, key, value, self.heads)).add_(x)
        return self.down(self.up(self.mlp_norm(x))).add_(x)


class ImageTower:
    def __init__(self, weights: Weights) -> None:
        self.patch_weight = weights["embeddings.patch_embedding.weight"].flatten(1)
        self.patch_bias = weights["embeddings.patch_embedding.bias"]
        self.positions = weights["embeddings.position_embedding.weight"]
        self.layers = [Layer(weights, number) for number in range(LAYERS)]
        self.norm = weights.norm("post_layernorm")
        projection = weights["head.attention.in_proj_weight"]
        bias = weights["head.attention.in_proj_bias"]
        self.probe = F.linear(weights["head.probe"], projection[:WIDTH], bias[:WIDTH])
        self.pool_weight, self.pool_bias = projection[WIDTH:], bias[WIDTH:]
        self.pool_out = weights.linear("head.attention.out_proj")
        self.head_norm = weights.norm("head.layernorm")
        self.head_up = weights.linear("head.mlp.fc1", gelu=True)
        self.head_down = weights.linear("head.mlp.fc2")

    def __call__(self, pixels: Tensor) -> Tensor:  # uint8 [batch, 224, 224, 3]
        grid = pixels.unflatten(2, (-1, PATCH)).unflatten(1, (-1, PATCH))
        patches = grid.permute(0, 1, 3, 5, 2, 4).flatten(3).flatten(1, 2)  # [batch, 196, 768]
        x = (patches / 127.5 - 1).to(self.positions.dtype)
        x = F.linear(x, self.patch_weight, self.patch_bias) + self.positions
        for layer in self.layers:
            x = layer(x)
        key, value = F.linear(self.norm(x), self.pool_weight, self.pool_bias).chunk(2, -1)
        x = self.pool_out(attend(self.probe.expand(len(x), -1, -1), key, value))
        x = x + self.head_down(self.head_up(self.head_norm(x)))
        return F.normalize(x[:, 0].float())


class TextTower:
    def __init__(self, weights: Weights, table: Tensor) -> None:
        # Two thirds of the tower, of which a query reads a few rows: it stays memory-mapped.
        self.table = table
        self.positions = weights["embeddings.position_embedding.weight"]
        self.layers = [Layer(weights, number) for number in range(LAYERS)]
        self.norm = weights.norm("final_layer_norm")
        self.head = weights.linear("head")

    def __call__(self, tokens: Tensor) -> Tensor:  # int64 [batch, 64], on the CPU
        x = self.table[tokens].to(self.positions) + self.positions
        for layer in self.layers[:-1]:
            x = layer(x)
        x = self.layers[-1](x, last_only=True)
        return F.normalize(self.head(self.norm(x))[:, 0].float())
