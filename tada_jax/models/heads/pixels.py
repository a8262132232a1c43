"""A decoder that sees the pixels: features say what a thing is, and pixels where it ends."""

import itertools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Features, Head, Logits
from tada_jax.models.convolution import convolve
from tada_jax.models.initialisers import FILTER, KERNEL, ONES, SMALL, ZEROS
from tada_jax.models.layers import add_bias, gelu, product
from tada_jax.ops.guided import guided_upsample
from tada_jax.ops.resize import upsample_last

HIDDEN = 128  # channels on the backbone's grid
WIDTH = 32  # channels on the fine grid
# Adam moves every weight by about its rate, so a layer with thousands of inputs would learn far
# faster than the small ones. Scaling its inputs down evens that out.
WIDE_INPUT = 0.25

Noise = Callable[[jax.Array], jax.Array]


class PixelDecoder(Head):
    """Gives one cell for every 2x2 pixels, as the sum of two parts.

    The coarse part classifies the backbone's cells, and a guided filter moves its outlines onto
    the image's edges. The pixel branch is a few small convolutions on the image, which the
    features scale and shift. It finds what is thinner than a cell.
    """

    def __call__(self, features: Features, images: jax.Array) -> Logits:
        return self.decode(features.levels, images)

    @nn.compact
    def decode(self, levels: jax.Array, images: jax.Array, noise: Noise | None = None) -> Logits:
        """`noise` perturbs the standardised features."""
        shape = levels.shape[-1:]
        mean = self.variable("statistics", "mean", ZEROS, None, shape).value
        scale = self.variable("statistics", "scale", ONES, None, shape).value
        x = (levels - mean) * scale
        x = (WIDE_INPUT * (noise(x) if noise else x)).astype(self.compute.dtype)

        outputs = {"hidden_kernel": HIDDEN, "cell_classifier": self.classes}
        hidden, coarse = self._linears(x, outputs)
        hidden = gelu(hidden)
        hidden += gelu(self._convolve(hidden, "neighbours", HIDDEN))
        coarse += self._linear(hidden, "hidden_classifier", self.classes)

        # Without the barriers, XLA would work each pixel out anew wherever it is read.
        folded = jax.lax.optimization_barrier(_fold(jax.lax.optimization_barrier(images)))
        colours = product(folded, jnp.tile(jnp.eye(3) / 4, (4, 1)))  # the mean of each 2x2
        fine = guided_upsample(coarse, colours) + self._pixel_branch(x, folded)
        return Logits(fine.transpose(0, 3, 1, 2), coarse.transpose(0, 3, 1, 2))

    def _pixel_branch(self, features: jax.Array, folded: jax.Array) -> jax.Array:
        x = nn.relu(self._convolve((folded - 0.45) / 0.225, "first", 24))
        x = self._convolve(x, "second", WIDTH)
        gain, shift = self._linears(features, {"multiplier_kernel": WIDTH, "shift_kernel": WIDTH})
        size = x.shape[1:3]
        x = nn.relu(x * upsample_last(1 + 0.3 * gain, size) + upsample_last(0.3 * shift, size))
        x = nn.relu(self._linear(x, "pixel_kernel", WIDTH))
        return 4 * self._linear(x, "pixel_classifier", self.classes)

    def _linear(self, x: jax.Array, name: str, outputs: int) -> jax.Array:
        return self._linears(x, {name: outputs})[0]

    def _linears(self, x: jax.Array, outputs: dict[str, int]) -> list[jax.Array]:
        """Layers with one input, which one product reads once."""
        kernels, biases = [], []
        for name, count in outputs.items():
            first = SMALL if name.endswith("classifier") else KERNEL
            kernels.append(self.param(name, first, (x.shape[-1], count)))
            biases.append(self.param(f"{name}_bias", ZEROS, (count,)))
        y = product(x, jnp.concatenate(kernels, 1)).astype(jnp.float32)
        ends = list(itertools.accumulate(outputs.values()))
        return jnp.split(add_bias(y, jnp.concatenate(biases)), ends[:-1], -1)

    def _convolve(self, x: jax.Array, name: str, outputs: int) -> jax.Array:
        """3x3. The border is repeated, so that a crop's edge looks like the rest of an image."""
        kernel = self.param(f"{name}_filter", FILTER, (outputs, 3, 3, x.shape[-1]))
        bias = self.param(f"{name}_bias", ZEROS, (outputs,))
        # This is jnp.pad(mode="edge"), which the ONNX converter gets wrong.
        x = jnp.concatenate([x[:, :1], x, x[:, -1:]], 1)
        x = jnp.concatenate([x[:, :, :1], x, x[:, :, -1:]], 2)
        return add_bias(convolve(x, kernel, self.compute.platform, padded=False), bias)


def _fold(images: jax.Array) -> jax.Array:
    """Each 2x2 of pixels as 12 channels."""
    batch, rows, columns = len(images), (images.shape[1] + 1) // 2, (images.shape[2] + 1) // 2
    even = jax.image.resize(images, (batch, 2 * rows, 2 * columns, 3), "linear", antialias=False)
    return even.reshape(batch, rows, 2, columns, 6).swapaxes(2, 3).reshape(batch, rows, columns, 12)
