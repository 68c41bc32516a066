"""SigLIP's two transformers in plain torch, for inference, at any size and precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsearch.encoders.kernels import Operation
from mmsearch.encoders.weights import Weights


@dataclass(frozen=True)
class TowerShape:
    """What the weights' own shapes do not say."""

    layers: int
    heads: int
    tokens: int  # of one photo or sentence


@dataclass(frozen=True)
class Layer:
    """One transformer block. `float_layer` makes one, and so does int8.py."""

    heads: int
    project: Operation  # to queries, keys and values, with the layer norm before it
    add_attention: Callable[[Tensor, Tensor], Tensor]  # (residual, attended)
    expand: Operation  # the MLP up to its GELU, with the layer norm before it
    add_mlp: Callable[[Tensor, Tensor], Tensor]  # (residual, expanded)

    def __call__(self, x: Tensor, *, last_only: bool = False) -> Tensor:
        query, key, value = self.project(x).chunk(3, -1)  # [batch, tokens, width]
        if last_only:
            x, query = x[:, -1:], query[:, -1:]
        x = self.add_attention(x, attend(query, key, value, self.heads))
        return self.add_mlp(x, self.expand(x))


def float_layer(weights: Weights, heads: int) -> Layer:
    attention_norm, mlp_norm = weights.norm("layer_norm1"), weights.norm("layer_norm2")
    qkv = weights.linear(*(f"self_attn.{part}_proj" for part in "qkv"))
    out = weights.linear("self_attn.out_proj")
    up, down = weights.linear("mlp.fc1", gelu=True), weights.linear("mlp.fc2")
    return Layer(
        heads,
        project=lambda x: qkv(attention_norm(x)),
        add_attention=lambda x, attended: out(attended).add_(x),
        expand=lambda x: up(mlp_norm(x)),
        add_mlp=lambda x, expanded: down(expanded).add_(x),
    )


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    if q.device.type == "cpu" and q.dtype == torch.bfloat16:
        # Without AMX, torch's fused kernel runs at fp32's speed: half that of plain products.
        mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


@dataclass(frozen=True)
class Tower:
    embed: Operation
    layers: Sequence[Layer]
    pool: Operation
    pools_last_token: bool = False  # so the last layer computes no other

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.vectors(self.tokens(inputs))

    def tokens(self, inputs: Tensor) -> Tensor:
        x = self.embed(inputs)
        for layer in self.layers[:-1]:
            x = layer(x)
        return self.layers[-1](x, last_only=self.pools_last_token)

    def vectors(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.pool(tokens).float())


def patch_embedding(weights: Weights) -> Operation:
    """From uint8 [batch, side, side, 3] to [batch, patches, width]."""
    kernel, bias = (weights[f"embeddings.patch_embedding.{part}"] for part in ("weight", "bias"))
    positions, patch = weights["embeddings.position_embedding.weight"], kernel.shape[-1]

    def embed(pixels: Tensor) -> Tensor:
        side = pixels.shape[1] // patch * patch
        grid = pixels[:, :side, :side].unflatten(2, (-1, patch)).unflatten(1, (-1, patch))
        patches = grid.permute(0, 1, 3, 5, 2, 4).flatten(3).flatten(1, 2)
        scaled = (patches / 127.5 - 1).to(kernel.dtype)
        return F.linear(scaled, kernel.flatten(1), bias) + positions

    return embed


def attention_pooling(weights: Weights, heads: int) -> Operation:
    """SigLIP's attention with one fixed query.

    Being fixed, the query folds into the keys' weights, and the values are projected after they
    are averaged. So no token is multiplied by a whole matrix.
    """
    to_query, to_key, to_value = weights["head.attention.in_proj_weight"].chunk(3)
    query_bias, _, value_bias = weights["head.attention.in_proj_bias"].chunk(3)
    query = F.linear(weights["head.probe"], to_query, query_bias).view(heads, 1, -1)
    to_scores = (query @ to_key.unflatten(0, (heads, -1)))[:, 0] * query.shape[-1] ** -0.5
    to_value = to_value.unflatten(0, (heads, -1)).clone()  # [heads, width / heads, width]
    norm, out = weights.norm("post_layernorm"), weights.linear("head.attention.out_proj")
    mlp_norm = weights.norm("head.layernorm")
    up, down = weights.linear("head.mlp.fc1", gelu=True), weights.linear("head.mlp.fc2")

    def pool(x: Tensor) -> Tensor:
        x = norm(x)
        averages = (to_scores @ x.mT).softmax(-1) @ x  # [batch, heads, width]
        x = out(torch.einsum("bhw,hvw->bhv", averages, to_value).flatten(1) + value_bias)
        return x + down(up(mlp_norm(x)))

    return pool


def token_embedding(weights: Weights, table: Tensor) -> Operation:
    """From int64 [batch, tokens] on the CPU. A query reads few of `table`'s rows: map it."""
    positions = weights["embeddings.position_embedding.weight"]
    return lambda tokens: table[tokens].to(positions) + positions


def last_token_pooling(weights: Weights) -> Operation:
    norm, head = weights.norm("final_layer_norm"), weights.linear("head")
    return lambda x: head(norm(x[:, -1]))
