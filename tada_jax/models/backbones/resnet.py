"""DeepLabv2's dilated ResNet (Chen et al., 2018), in timm's and torchvision's layout."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Backbone, Features
from tada_jax.models.convolution import max_pool
from tada_jax.models.layers import relu, run_block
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
        # The barrier makes XLA keep only the block's output for the backward pass, not the sum too.
        return jax.lax.optimization_barrier(relu(x + y))


class ResNet(Backbone):
    blocks: tuple[int, ...]
    bottleneck: bool
    widths: tuple[int, ...] = (64, 128, 256, 512)
    pool: bool = True  # in the stem

    fine_tuning_rate: ClassVar = 3e-4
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
    def __call__(self, x: jax.Array, groups: int | None) -> Features:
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
        return Features(outputs[-1], outputs[-2], jnp.concatenate(outputs[1:], -1))

    @property
    def stride(self) -> int:
        return 8 if self.pool else 4

    @property
    def depth(self) -> int:
        return self.widths[-1] * (4 if self.bottleneck else 1)

    @property
    def level_weights(self) -> tuple[float, ...]:
        return (1.0,) * (sum(self.widths[1:]) * (4 if self.bottleneck else 1))

    @nn.nowrap
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """BatchNorm's scale and shift, as in the paper."""
        return path[-1] != "filter"
