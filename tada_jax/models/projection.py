"""The projection head of the contrastive loss."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.initialisers import ONES, ZEROS
from tada_jax.models.layers import Dense
from tada_jax.models.norm import EPSILON


class Projection(nn.Module):
    """Dense, BatchNorm over the valid samples, ReLU, dense. It is used only in training."""

    features: int = 256

    @nn.compact
    def __call__(self, samples: jax.Array, valid: jax.Array) -> jax.Array:
        x = Dense(samples.shape[-1], name="hidden")(samples).astype(jnp.float32)
        weights = valid[:, None] / jnp.maximum(valid.sum(), 1)
        x -= (weights * x).sum(0)
        x *= jax.lax.rsqrt((weights * x * x).sum(0) + EPSILON)
        x *= self.param("scale", ONES, x.shape[-1:])
        x += self.param("bias", ZEROS, x.shape[-1:])
        output = Dense(self.features, name="output")(nn.relu(x).astype(samples.dtype))
        return output.astype(jnp.float32)
