"""Convolutions and pooling, in the forms that XLA runs fastest on each platform."""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models import winograd
from tada_jax.models.layers import product

# On a CPU, Winograd's convolution repays its changes of basis from about these sizes on.
FEWEST_CHANNELS, FEWEST_PIXELS = 64, 256
NARROW = 16  # channels


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    platform: str,
    stride: int = 1,
    dilation: int = 1,
    padded: bool = True,
) -> jax.Array:
    """Convolves `[batch, height, width, in]`, with zeros around it as in PyTorch if `padded`.

    The kernel is `[out, size, size, in]`, cuDNN's layout, so that no step has to transpose it.
    """
    size, kernel = kernel.shape[1], kernel.astype(x.dtype)
    if size == 1:
        return product(x[:, ::stride, ::stride], kernel[:, 0, 0], transposed=True)
    if platform == "export":  # the ONNX converter does not know our layout
        return _plain(x, kernel.transpose(1, 2, 3, 0), stride, dilation, "HWIO", padded)
    if platform == "cpu":
        # XLA's own is slow on few channels, and so is its gradient with a stride.
        if dilation == 1 and (stride > 1 or x.shape[-1] < NARROW):
            windows = jnp.concatenate(_windows(x, size, stride, padded), -1)
            return product(windows, kernel.reshape(len(kernel), -1), transposed=True)
        pixels, channels = x.size // x.shape[-1], min(len(kernel), x.shape[-1])
        if (size, stride) == (3, 1) and pixels >= FEWEST_PIXELS and channels >= FEWEST_CHANNELS:
            return winograd.convolve(x, kernel, dilation, padded)
    if dilation > 1 and padded:
        return _dilated(x, kernel, dilation)
    return _plain(x, kernel, stride, dilation, padded=padded)


def max_pool(x: jax.Array, platform: str) -> jax.Array:
    """3x3 with stride 2, of values that are not negative."""
    # XLA's own is slow on a CPU, and the ONNX converter pools over the wrong axes.
    if platform in ("cpu", "export"):
        # The gradient of jnp.maximum, which shares among ties, takes twenty times as long.
        return functools.reduce(lambda a, b: jnp.where(b > a, b, a), _windows(x, 3, 2))
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def _windows(x: jax.Array, size: int, stride: int, padded: bool = True) -> list[jax.Array]:
    """What each tap of a kernel reads, with zeros beyond the borders."""
    x = jnp.pad(x, ((0, 0), *[((size - 1) // 2 * padded,) * 2] * 2, (0, 0)))
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = itertools.product(range(size), repeat=2)
    return [x[:, i : i + height : stride, j : j + width : stride] for i, j in taps]


def _plain(
    x: jax.Array,
    kernel: jax.Array,
    stride: int = 1,
    dilation: int = 1,
    layout: str = "OHWI",
    padded: bool = True,
) -> jax.Array:
    margins = [((kernel.shape[1] - 1) // 2 * dilation * padded,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, margins, None, (dilation,) * 2, ("NHWC", layout, "NHWC")
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _dilated(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    return _plain(x, kernel, 1, dilation)


def _dilated_gradient(
    dilation: int, saved: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """XLA misses cuDNN's kernel gradient for a dilated convolution, and takes 40 times as long.

    So it is taken from the undilated convolution over the interleaved subgrids, which is the same.
    """
    x, kernel = saved

    def subgrids(x: jax.Array) -> jax.Array:
        x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % dilation), (0, -x.shape[2] % dilation), (0, 0)))
        batch, rows, columns = len(x), x.shape[1] // dilation, x.shape[2] // dilation
        x = x.reshape(batch, rows, dilation, columns, dilation, -1).transpose(0, 2, 4, 1, 3, 5)
        return x.reshape(batch * dilation**2, rows, columns, -1)

    (of_x,) = jax.linear_transpose(lambda x: _plain(x, kernel, 1, dilation), x)(cotangent)
    (of_kernel,) = jax.linear_transpose(lambda k: _plain(subgrids(x), k), kernel)(
        subgrids(cotangent)
    )
    return of_x, of_kernel


_dilated.defvjp(lambda x, k, dilation: (_dilated(x, k, dilation), (x, k)), _dilated_gradient)
