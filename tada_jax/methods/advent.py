"""ADVENT (Vu et al., 2019): AdaptSeg on maps of self-information."""

import math

import jax
import jax.numpy as jnp

from tada_jax.methods.adaptseg import AdaptSeg


class Advent(AdaptSeg):
    def view(self, logits: jax.Array) -> jax.Array:
        """-p log p / log C."""
        log_p = jax.nn.log_softmax(logits, 1)
        return -jnp.exp(log_p) * log_p / math.log(self.classes)
