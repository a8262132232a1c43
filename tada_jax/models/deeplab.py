"""DeepLabv2 (Chen et al., 2018) on a dilated ResNet in timm's and torchvision's layout."""

import itertools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Cells, Compute, Segmenter
from tada_jax.models.layers import cosine_input, max_pool, product, relu, run_block
from tada_jax.models.norm import ConvNorm

STRIDES = (1, 2, 1, 1)
DILATIONS = (1, 1, 2, 4)


class Block(nn.Module):
    width: int
    bottleneck: bool
    stride: int
    dilation: int
    platform: str
    groups: int | None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(name: str, features: int, size: int, stride: int = 1) -> ConvNorm:
            return ConvNorm(
                features, size, self.platform, self.groups, stride, self.dilation, name=name
            )

        if self.bottleneck:
            y = nn.relu(layer("conv1", self.width, 1)(x))
            y = nn.relu(layer("conv2", self.width, 3, self.stride)(y))
            y = layer("conv3", 4 * self.width, 1)(y)
        else:
            y = nn.relu(layer("conv1", self.width, 3, self.stride)(x))
            y = layer("conv2", self.width, 3)(y)
        if x.shape[-1] != y.shape[-1] or self.stride > 1:
            x = layer("shortcut", y.shape[-1], 1, self.stride)(x)
        # Without the barrier XLA stores the sum as well, to recompute the output from.
        return jax.lax.optimization_barrier(relu(x + y))


class ResNet(nn.Module):
    blocks: tuple[int, ...]
    widths: tuple[int, ...]
    bottleneck: bool
    pool: bool
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, groups: int | None) -> list[jax.Array]:
        """The output of each stage."""
        platform, outputs = self.compute.platform, []
        x = nn.relu(ConvNorm(self.widths[0], 7, platform, groups, stride=2, name="conv1")(x))
        if self.pool:
            x = max_pool(x, platform)
        for stage, (count, width) in enumerate(zip(self.blocks, self.widths)):
            for index in range(count):
                stride = STRIDES[stage] if index == 0 else 1
                block = Block(
                    width, self.bottleneck, stride, DILATIONS[stage], platform, groups, parent=None
                )
                x = run_block(self, f"layer{stage + 1}_{index}", block, x, self.compute.remat)
            outputs.append(x)
        return outputs


class Aspp(nn.Module):
    """The sum of one dilated 3x3 convolution a rate, straight to the classes.

    So few output channels are a poor shape for a convolution. One product gives every tap of every
    rate at each cell, and the taps are then shifted into place and added.
    """

    classes: int
    rates: tuple[int, ...]
    cosine: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        offsets = [
            (rate * i, rate * j)
            for rate, i, j in itertools.product(self.rates, (-1, 0, 1), (-1, 0, 1))
        ]
        shape = (x.shape[-1], len(offsets), self.classes)
        kernel = self.param("classifier", nn.initializers.zeros, shape)
        biases = jnp.zeros((len(self.rates), self.classes))
        if self.cosine:
            x = cosine_input(x)
        else:
            biases = self.param("bias", nn.initializers.zeros, biases.shape)
        taps = jnp.split(product(x, kernel.reshape(len(kernel), -1)), len(offsets), -1)

        logits = jnp.broadcast_to(biases.sum(0), taps[0].shape)
        for tap, (down, across) in zip(taps, offsets):
            if abs(down) < x.shape[1] and abs(across) < x.shape[2]:
                shift = ((0, 0, 0), (-down, down, 0), (-across, across, 0), (0, 0, 0))
                logits += jax.lax.pad(tap.astype(jnp.float32), 0.0, shift)
        return logits.transpose(0, 3, 1, 2)


class DeepLab(Segmenter):
    """One cell for every 8x8 pixels, or for every 4x4 without the stem's `pool`."""

    blocks: tuple[int, ...]
    bottleneck: bool
    widths: tuple[int, ...] = (64, 128, 256, 512)
    pool: bool = True
    rates: tuple[int, ...] = (6, 12, 18, 24)
    auxiliary: bool = False  # a second ASPP, on the last stage but one
    cosine: bool = False

    align_corners: ClassVar = True
    unused: ClassVar = r"^fc\.|num_batches_tracked$"
    renames: ClassVar = (
        (r"^(layer\d)\.", r"\1_"),
        (r"(conv\d)\.weight", r"\1.filter"),
        (r"downsample\.0\.weight", "shortcut.filter"),
        (r"downsample\.1", "shortcut"),
        (r"bn(\d)", r"conv\1"),
        (r"weight$", "scale"),
        (r"running_mean$", "mean"),
        (r"running_var$", "variance"),
    )

    @nn.compact
    def __call__(self, images: jax.Array, groups: int | None = None) -> Cells:
        backbone = ResNet(
            self.blocks, self.widths, self.bottleneck, self.pool, self.compute, name="backbone"
        )
        *_, earlier, features = backbone(self.standardise(images), groups)
        logits = Aspp(self.classes, self.rates, self.cosine, name="head")(features)
        if not self.auxiliary:
            return Cells(features, logits)
        return Cells(features, logits, (Aspp(self.classes, self.rates, name="second")(earlier),))

    @property
    def heads(self) -> int:
        return 1 + self.auxiliary

    @property
    def depth(self) -> int:
        return self.widths[-1] * (4 if self.bottleneck else 1)

    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """BatchNorm's scale and shift, as in the paper."""
        return path[0] == "backbone" and path[-1] != "filter"
