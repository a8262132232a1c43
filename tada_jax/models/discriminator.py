"""The discriminator of AdaptSeg, ADVENT and IAST's warm-up."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.compute import Compute
from tada_jax.models.convolution import convolve
from tada_jax.models.initialisers import FILTER, ZEROS

WIDTHS = (64, 128, 256, 512, 1)
SMALLEST = 2 ** len(WIDTHS)  # the side that gives one score


class Discriminator(nn.Module):
    """Five 4x4 convolutions of stride 2. A positive score says "target"."""

    compute: Compute

    @nn.compact
    def __call__(self, maps: jax.Array) -> jax.Array:
        """`[batch, rows, columns]` scores for `[batch, classes, height, width]` maps."""
        x = maps.astype(self.compute.dtype).transpose(0, 2, 3, 1)
        x = jnp.pad(x, [(0, 0), *((0, max(0, SMALLEST - side)) for side in x.shape[1:3]), (0, 0)])
        for index, width in enumerate(WIDTHS):
            x = nn.leaky_relu(x, 0.2) if index else x
            shape = (width, 4, 4, x.shape[-1])
            kernel = self.param(f"conv{index}_filter", FILTER, shape)
            bias = self.param(f"conv{index}_bias", ZEROS, (width,))
            x = convolve(x, kernel, self.compute.platform, stride=2) + bias.astype(x.dtype)
        return x[..., 0].astype(jnp.float32)
