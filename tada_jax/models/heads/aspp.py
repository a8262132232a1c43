"""DeepLabv2's head: atrous spatial pyramid pooling."""

import itertools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Features, Head, Logits
from tada_jax.models.initialisers import SMALL, ZEROS
from tada_jax.models.layers import cosine_input, product


class Aspp(Head):
    """The sum of one dilated 3x3 convolution a rate, straight to the classes.

    So few output channels are a poor shape for a convolution. One product gives every tap of every
    rate at each cell, and the taps are then shifted into place and added.
    """

    rates: tuple[int, ...]
    cosine: bool = False

    align_corners: ClassVar = True

    @nn.compact
    def __call__(self, features: Features, images: jax.Array) -> Logits:
        x = features.last
        offsets = [
            (rate * i, rate * j)
            for rate, i, j in itertools.product(self.rates, (-1, 0, 1), (-1, 0, 1))
        ]
        shape = (x.shape[-1], len(offsets), self.classes)
        kernel = self.param("classifier", SMALL, shape)
        biases = jnp.zeros((len(self.rates), self.classes))
        if self.cosine:
            x = cosine_input(x)
        else:
            biases = self.param("bias", ZEROS, biases.shape)
        taps = jnp.split(product(x, kernel.reshape(len(kernel), -1)), len(offsets), -1)

        logits = jnp.broadcast_to(biases.sum(0), taps[0].shape)
        for tap, (down, across) in zip(taps, offsets):
            if abs(down) < x.shape[1] and abs(across) < x.shape[2]:
                shift = ((0, 0, 0), (-down, down, 0), (-across, across, 0), (0, 0, 0))
                logits += jax.lax.pad(tap.astype(jnp.float32), 0.0, shift)
        logits = logits.transpose(0, 3, 1, 2)
        return Logits(logits, logits)
