"""DINOv2 (Oquab et al., 2023)."""

import functools
import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Backbone, Features
from tada_jax.models.compute import Compute
from tada_jax.models.initialisers import FILTER, ONES, SMALL, ZEROS
from tada_jax.models.layers import Dense, gelu, layer_norm, product, run_block
from tada_jax.ops.resize import bicubic

PATCH = 14
PRETRAINED_GRID = 37
HEAD_WIDTH = 64
# Of the blocks at each quarter of the depth, and then of the context. Early blocks tell textures
# apart, which is also how they tell the few shots' photos apart, so they count for less.
LEVEL_WEIGHTS = (0.5, 0.5, 1.0, 1.0, 1.5)
CONTEXT_TEMPERATURE = 0.1
MOST_SCORES = 2**25  # beyond that many, a CPU attends head by head to save memory


def uses_cudnn(compute: Compute) -> bool:
    return compute.platform == "gpu" and compute.dtype == "bfloat16"


def attend(
    query: jax.Array, key: jax.Array, value: jax.Array, tokens: int, compute: Compute
) -> jax.Array:
    """`[batch, length, heads, width]` attention. For cuDNN, what lies past `tokens` is filler."""
    if uses_cudnn(compute):
        lengths = jnp.full(len(query), tokens, jnp.int32) if tokens < key.shape[1] else None
        return jax.nn.dot_product_attention(
            query, key, value, key_value_seq_lengths=lengths, implementation="cudnn"
        )
    if compute.platform == "cpu" and math.prod(query.shape[:3]) * tokens > MOST_SCORES:
        by_head = tuple(jnp.moveaxis(x, 2, 0) for x in (query, key, value))
        return jnp.moveaxis(jax.lax.map(lambda head: _attend(*head), by_head), 0, 2)
    return _attend(*(x.swapaxes(1, 2) for x in (query, key, value))).swapaxes(1, 2)


def _attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    scores = jnp.matmul(query * HEAD_WIDTH**-0.5, key.mT, preferred_element_type=jnp.float32)
    return _weighted_mean(jnp.exp(scores - _row_maxima(jax.lax.stop_gradient(scores))), value)


def _row_maxima(x: jax.Array) -> jax.Array:
    """`x.max(-1)`. XLA's CPU reductions are slow, so the row's eighths are compared first."""
    length = math.ceil(x.shape[-1] / 8)
    starts = (min(start, x.shape[-1] - length) for start in range(0, x.shape[-1], length))
    parts = (x[..., start : start + length] for start in starts)
    return functools.reduce(jnp.maximum, parts).max(-1, keepdims=True)


def _weighted_mean(weights: jax.Array, values: jax.Array) -> jax.Array:
    """A column of ones makes the product sum the weights too, which spares two passes over them."""
    extended = jnp.concatenate([values, jnp.ones_like(values[..., :1])], -1)
    sums = jnp.matmul(weights.astype(values.dtype), extended, preferred_element_type=jnp.float32)
    return (sums[..., :-1] / sums[..., -1:]).astype(values.dtype)


class Block(nn.Module):
    tokens: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]

        def gain(name: str) -> jax.Array:
            return self.param(name, ONES, (width,)).astype(x.dtype)

        y = layer_norm("norm1", x.dtype)(x)
        query, key, value = (
            Dense(width, name=name)(y).reshape(*x.shape[:2], -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = attend(query, key, value, self.tokens, self.compute).reshape(x.shape)
        x += gain("gain1") * Dense(width, name="output")(y)
        y = gelu(Dense(4 * width, name="fc1")(layer_norm("norm2", x.dtype)(x)))
        return x + gain("gain2") * Dense(width, name="fc2")(y)


def context(patches: jax.Array) -> jax.Array:
    """Each of `[batch, patches, width]` averaged with those like it, anywhere in its image.

    The parts of one object then get nearly the same vector, and so the same class.
    """
    wide = patches.astype(jnp.float32)
    unit = (wide * jax.lax.rsqrt((wide**2).sum(-1, keepdims=True) + 1e-6)).astype(patches.dtype)
    cosines = jnp.matmul(unit, unit.mT, preferred_element_type=jnp.float32)
    return _weighted_mean(jnp.exp((cosines - 1) / CONTEXT_TEMPERATURE), patches)


class Dinov2(Backbone):
    width: int
    blocks: int
    frozen_share: float = 0.0  # of the blocks, from the first

    fine_tuning_rate: ClassVar = 3e-5
    usual_frozen_share: ClassVar = 0.75
    unused: ClassVar = r"mask_token$"
    renames: ClassVar = (
        (r"^embeddings\.cls_token", "class_token"),
        (r"^embeddings\.position_embeddings", "positions"),
        (r"^embeddings\.patch_embeddings\.projection\.weight", "patch_filter"),
        (r"^embeddings\.patch_embeddings\.projection\.bias", "patch_bias"),
        (r"^encoder\.layer\.", "block_"),
        (r"attention\.|mlp\.|\.dense", ""),
        (r"layer_scale(\d)\.lambda1", r"gain\1"),
        (r"^layernorm", "norm"),
        (r"(norm\d?)\.weight", r"\1.scale"),
        (r"weight$", "kernel"),
    )

    @nn.compact
    def __call__(self, images: jax.Array, groups: int | None) -> Features:
        kernel = self.param("patch_filter", FILTER, (self.width, PATCH, PATCH, 3))
        bias = self.param("patch_bias", ZEROS, (self.width,))
        class_token = self.param("class_token", SMALL, (1, 1, self.width))
        positions = self.param("positions", SMALL, (1, 1 + PRETRAINED_GRID**2, self.width))

        batch, rows, columns = len(images), images.shape[1] // PATCH, images.shape[2] // PATCH
        patches = images.reshape(batch, rows, PATCH, columns, PATCH * 3).swapaxes(2, 3)
        patches = patches.reshape(batch, rows * columns, -1)
        x = product(patches, kernel.reshape(self.width, -1), transposed=True)
        grid = positions[0, 1:].reshape(PRETRAINED_GRID, PRETRAINED_GRID, -1)
        down, across = (bicubic(PRETRAINED_GRID, side) for side in (rows, columns))
        grid = jnp.einsum("ri,cj,ijd->rcd", down, across, grid)
        x += (bias + grid.reshape(rows * columns, -1)).astype(x.dtype)
        first = (class_token + positions[:, :1]).astype(x.dtype)
        x = jnp.concatenate([jnp.broadcast_to(first, (batch, 1, self.width)), x], 1)
        tokens = x.shape[1]
        if uses_cudnn(self.compute):  # it refuses an odd length, and cuBLAS prefers multiples of 8
            x = jnp.pad(x, ((0, 0), (0, -tokens % 8), (0, 0)))

        block, outputs = Block(tokens, self.compute, parent=None), []
        for index in range(self.blocks):
            x = run_block(self, f"block_{index}", block, x, self.compute.remat)
            outputs.append(x[:, 1:tokens])
        norm = layer_norm("norm", x.dtype)
        levels = [norm(outputs[(quarter * self.blocks - 1) // 4]) for quarter in (1, 2, 3, 4)]
        joined = jnp.concatenate([*levels, context(levels[-1])], -1)
        grids = (x.reshape(batch, rows, columns, -1) for x in (levels[-1], levels[-2], joined))
        return Features(*grids)

    @property
    def stride(self) -> int:
        return PATCH

    @property
    def depth(self) -> int:
        return self.width

    @property
    def level_weights(self) -> tuple[float, ...]:
        return tuple(weight for weight in LEVEL_WEIGHTS for _ in range(self.width))

    @nn.nowrap
    def side_for(self, side: int) -> int:
        return max(1, round(side / PATCH)) * PATCH

    @nn.nowrap
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """The first blocks, and with them the embeddings beneath."""
        block = int(path[0].removeprefix("block_")) if path[0].startswith("block_") else 0
        return path[0] != "norm" and block < round(self.frozen_share * self.blocks)
