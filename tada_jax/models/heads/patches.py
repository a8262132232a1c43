"""A light decoder for a vision transformer. It sees only the patches' features."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Features, Head, Logits
from tada_jax.models.convolution import convolve
from tada_jax.models.initialisers import FILTER, NEAREST, SMALL, ZEROS
from tada_jax.models.layers import cosine_input, gelu, layer_norm, product
from tada_jax.ops.resize import upsample


class PatchDecoder(Head):
    """A linear classifier on the patches, and a branch that refines it to 4x4 cells a patch.

    The branch is two 2x2 transposed convolutions and a 3x3. Alone it learns rare classes slowly.
    """

    cosine: bool = False

    @nn.compact
    def __call__(self, features: Features, images: jax.Array) -> Logits:
        def classify(x: jax.Array, name: str) -> jax.Array:
            classifier = self.param(name, SMALL, (x.shape[-1], self.classes))
            x = cosine_input(x) if self.cosine else x
            return product(x, classifier).astype(jnp.float32).transpose(0, 3, 1, 2)

        x = features.last
        for name in ("first", "second"):
            batch, rows, columns, width = x.shape
            enlarger = self.param(f"{name}_enlarger", NEAREST, (width, 4, width // 2))
            x = product(x, enlarger.reshape(width, -1)).reshape(batch, rows, columns, 2, width)
            x = x.swapaxes(2, 3).reshape(batch, 2 * rows, 2 * columns, width // 2)
            x = gelu(layer_norm(f"{name}_norm", x.dtype)(x))
        kernel = self.param("filter", FILTER, (width // 2, 3, 3, width // 2))
        x = gelu(layer_norm("norm", x.dtype)(convolve(x, kernel, self.compute.platform)))
        fine = classify(x, "cell_classifier")
        coarse = classify(features.last, "patch_classifier")
        fine = upsample(coarse, (2 * rows, 2 * columns), False) + fine
        if not self.cosine:
            fine += self.param("bias", ZEROS, (self.classes,))[:, None, None]
        return Logits(fine, coarse)
