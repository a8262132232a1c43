"""BatchNorm with separate statistics for each group of a batch (see `Segmenter`)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.convolution import convolve
from tada_jax.models.initialisers import FILTER, ONES, ZEROS

MOMENTUM = 0.1
EPSILON = 1e-5
# The most pixels in a partial sum.
RUN, CPU_RUN = 256, 8


class ConvNorm(nn.Module):
    """A convolution, then BatchNorm. Without `groups` it uses the running statistics."""

    features: int
    size: int
    platform: str
    groups: int | None
    stride: int = 1
    dilation: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.features, self.size, self.size, x.shape[-1])
        kernel = self.param("filter", FILTER, shape)
        scale = self.param("scale", ONES, shape[:1])
        bias = self.param("bias", ZEROS, shape[:1])
        mean = self.variable("statistics", "mean", ZEROS, None, shape[:1])
        variance = self.variable("statistics", "variance", ONES, None, shape[:1])

        x = convolve(x, kernel, self.platform, self.stride, self.dilation)
        if self.groups is None:
            gain = scale * jax.lax.rsqrt(variance.value + EPSILON)
            return (x * gain + (bias - mean.value * gain)).astype(x.dtype)
        y, (means, variances) = _batch_norm(x, scale, bias, self.groups, self.platform)
        if self.is_mutable_collection("statistics"):
            count = x.size // means.size
            mean.value = _track(mean.value, means)
            variance.value = _track(variance.value, variances * count / max(count - 1, 1))
        return y


def _track(running: jax.Array, values: jax.Array) -> jax.Array:
    """The running average after one update for each group in turn."""
    for value in jax.lax.stop_gradient(values):
        running += MOMENTUM * (value - running)
    return running


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _batch_norm(
    x: jax.Array, scale: jax.Array, bias: jax.Array, groups: int, platform: str
) -> tuple[jax.Array, tuple]:
    wide = x.astype(jnp.float32)
    mean, square = _means(groups, platform, wide, wide * wide)
    variance = jnp.maximum(square - mean * mean, 0)
    gain = scale * jax.lax.rsqrt(variance + EPSILON)
    return (wide * _spread(gain, x) + _spread(bias - mean * gain, x)).astype(x.dtype), (
        mean,
        variance,
    )


def _forward(
    x: jax.Array, scale: jax.Array, bias: jax.Array, groups: int, platform: str
) -> tuple[tuple, tuple]:
    y, moments = _batch_norm(x, scale, bias, groups, platform)
    return (y, moments), (x, scale, *moments)


def _backward(groups: int, platform: str, saved: tuple, cotangents: tuple) -> tuple[jax.Array, ...]:
    """BatchNorm's gradient in two passes over memory. Autodiff's takes more, and keeps copies."""
    x, scale, mean, variance = saved
    wide, dy = x.astype(jnp.float32), cotangents[0].astype(jnp.float32)
    inverse = jax.lax.rsqrt(variance + EPSILON)
    dy_mean, product = _means(groups, platform, dy, dy * wide)
    along = (product - dy_mean * mean) * inverse  # the mean of dy times the normalised x
    gain = scale * inverse
    slope = gain * along * inverse
    dx = (
        dy * _spread(gain, x) - wide * _spread(slope, x) + _spread(slope * mean - gain * dy_mean, x)
    )
    count = x.size // mean.size
    return dx.astype(x.dtype), count * along.sum(0), count * dy_mean.sum(0)


_batch_norm.defvjp(_forward, _backward)


def _means(groups: int, platform: str, *arrays: jax.Array) -> list[jax.Array]:
    """`[groups, channels]` means of each array, by way of partial sums."""
    batch, height, width, channels = arrays[0].shape
    longest, share = CPU_RUN if platform == "cpu" else RUN, groups / (batch * height * width)
    run = max(length for length in range(1, longest + 1) if height * width % length == 0)
    if platform == "cpu":
        # A reduction would first have its float32 input written out. Adding slices does not, and
        # a product sums what is left.
        slices = [jnp.unstack(x.reshape(batch, run, -1, channels), axis=1) for x in arrays]
        members = jnp.tile(share * jnp.eye(groups), batch // groups)
        weights = jnp.repeat(members, height * width // run, 1)
        return [weights @ functools.reduce(jnp.add, own).reshape(-1, channels) for own in slices]
    # XLA spreads a sum over all pixels across only a few of a GPU's cores. Short runs of pixels
    # fill it, and the barrier keeps XLA from joining the two sums again.
    parts = [x.reshape(batch // groups, groups, -1, run, channels).sum(3) for x in arrays]
    return list(share * jnp.stack(jax.lax.optimization_barrier(parts)).sum((1, 3)))


def _spread(values: jax.Array, like: jax.Array) -> jax.Array:
    """`[groups, channels]` values, shaped to broadcast against the batch."""
    return jnp.tile(values, (len(like) // len(values), 1))[:, None, None]
