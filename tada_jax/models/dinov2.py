"""DINOv2 (Oquab et al., 2023) with a light decoder."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Cells, Compute, Segmenter
from tada_jax.models.layers import Dense, convolve, cosine_input, product, run_block
from tada_jax.ops.resize import bicubic, upsample

PATCH = 14
PRETRAINED_GRID = 37
HEAD_WIDTH = 64


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """In bfloat16 the tanh form, which is exact to within rounding and which cuBLAS fuses."""
    return jax.nn.gelu(x, approximate=True) if x.dtype == jnp.bfloat16 else x * _normal_cdf(x)


def _gelu_tangent(tangent: jax.Array, _: jax.Array, x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return tangent * (
        _normal_cdf(wide) + wide * jnp.exp(-0.5 * wide**2) / (2 * math.pi) ** 0.5
    ).astype(x.dtype)


gelu.defjvps(_gelu_tangent)


def _normal_cdf(x: jax.Array) -> jax.Array:
    """JAX's own goes through erfc, which takes over twice as long on a CPU."""
    return 0.5 * (1 + jax.lax.erf(x * 0.5**0.5))


def layer_norm(x: jax.Array, name: str) -> jax.Array:
    return nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, name=name)(x)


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
    # Dividing after the product spares a pass over the scores.
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    scores = jnp.matmul(query * HEAD_WIDTH**-0.5, key.mT, preferred_element_type=jnp.float32)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    attended = weights.astype(value.dtype) @ value / weights.sum(-1, keepdims=True)
    return attended.astype(value.dtype).swapaxes(1, 2)


class Block(nn.Module):
    tokens: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]

        def gain(name: str) -> jax.Array:
            return self.param(name, nn.initializers.ones, (width,)).astype(x.dtype)

        y = layer_norm(x, "norm1")
        query, key, value = (
            Dense(width, name=name)(y).reshape(*x.shape[:2], -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = attend(query, key, value, self.tokens, self.compute).reshape(x.shape)
        x += gain("gain1") * Dense(width, name="output")(y)
        y = gelu(Dense(4 * width, name="fc1")(layer_norm(x, "norm2")))
        return x + gain("gain2") * Dense(width, name="fc2")(y)


class Transformer(nn.Module):
    width: int
    blocks: int
    compute: Compute

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        zeros = nn.initializers.zeros
        kernel = self.param("patch_filter", zeros, (self.width, PATCH, PATCH, 3))
        bias = self.param("patch_bias", zeros, (self.width,))
        class_token = self.param("class_token", zeros, (1, 1, self.width))
        positions = self.param("positions", zeros, (1, 1 + PRETRAINED_GRID**2, self.width))

        batch, rows, columns = len(images), images.shape[1] // PATCH, images.shape[2] // PATCH
        patches = images.reshape(batch, rows, PATCH, columns, PATCH * 3).swapaxes(2, 3)
        x = product(patches.reshape(batch, rows * columns, -1), kernel.reshape(self.width, -1).T)
        grid = positions[0, 1:].reshape(PRETRAINED_GRID, PRETRAINED_GRID, -1)
        down, across = (bicubic(PRETRAINED_GRID, side) for side in (rows, columns))
        grid = jnp.einsum("ri,cj,ijd->rcd", down, across, grid)
        x += (bias + grid.reshape(rows * columns, -1)).astype(x.dtype)
        first = (class_token + positions[:, :1]).astype(x.dtype)
        x = jnp.concatenate([jnp.broadcast_to(first, (batch, 1, self.width)), x], 1)
        tokens = x.shape[1]
        if uses_cudnn(
            self.compute
        ):  # cuDNN refuses an odd length, and cuBLAS prefers multiples of 8
            x = jnp.pad(x, ((0, 0), (0, -tokens % 8), (0, 0)))

        block = Block(tokens, self.compute, parent=None)
        for index in range(self.blocks):
            x = run_block(self, f"block_{index}", block, x, self.compute.remat)
        return layer_norm(x[:, 1:tokens], "norm").reshape(batch, rows, columns, -1)


class Decoder(nn.Module):
    """A linear classifier on the patches, and a branch that refines it to 4x4 cells a patch.

    The branch is two 2x2 transposed convolutions and a 3x3. Alone it learns rare classes slowly.
    """

    classes: int
    platform: str
    cosine: bool

    @nn.compact
    def __call__(self, patches: jax.Array) -> jax.Array:
        zeros = nn.initializers.zeros

        def classify(x: jax.Array, name: str) -> jax.Array:
            classifier = self.param(name, zeros, (x.shape[-1], self.classes))
            x = cosine_input(x) if self.cosine else x
            return product(x, classifier).astype(jnp.float32).transpose(0, 3, 1, 2)

        x = patches
        for name in ("first", "second"):
            batch, rows, columns, width = x.shape
            enlarger = self.param(f"{name}_enlarger", zeros, (width, 4, width // 2))
            x = product(x, enlarger.reshape(width, -1)).reshape(batch, rows, columns, 2, width)
            x = x.swapaxes(2, 3).reshape(batch, 2 * rows, 2 * columns, width // 2)
            x = gelu(layer_norm(x, f"{name}_norm"))
        x = convolve(x, self.param("filter", zeros, (width // 2, 3, 3, width // 2)), self.platform)
        fine = classify(gelu(layer_norm(x, "norm")), "cell_classifier")
        coarse = upsample(classify(patches, "patch_classifier"), (2 * rows, 2 * columns), False)
        if self.cosine:
            return coarse + fine
        return coarse + fine + self.param("bias", zeros, (self.classes,))[:, None, None]


class Dinov2(Segmenter):
    """Takes any image size, by resizing to the nearest whole number of patches."""

    width: int
    blocks: int
    frozen_blocks: int = 0
    cosine: bool = False

    align_corners: ClassVar = False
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
    def __call__(self, images: jax.Array, groups: int | None = None) -> Cells:
        size = (max(1, round(side / PATCH)) * PATCH for side in images.shape[1:3])
        images = jax.image.resize(images, (len(images), *size, 3), "linear", antialias=False)
        backbone = Transformer(self.width, self.blocks, self.compute, name="backbone")
        features = backbone(self.standardise(images))
        decoder = Decoder(self.classes, self.compute.platform, self.cosine, name="head")
        return Cells(features, decoder(features))

    @property
    def depth(self) -> int:
        return self.width

    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """The first `frozen_blocks` blocks, and with them the embeddings beneath."""
        if path[0] != "backbone" or path[1] == "norm":
            return False
        block = int(path[1].removeprefix("block_")) if path[1].startswith("block_") else 0
        return block < self.frozen_blocks
