"""Convolutions, dense layers and activations, in the forms that XLA runs fastest."""

import functools
import itertools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.initialisers import KERNEL, ONES, ZEROS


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
        return product(x[:, ::stride, ::stride], kernel[:, 0, 0].T)
    if platform == "export":  # the ONNX converter does not know our layout
        return _plain(x, kernel.transpose(1, 2, 3, 0), stride, dilation, "HWIO", padded)
    if not padded:
        return _plain(x, kernel, stride, dilation, padded=False)
    if dilation > 1:
        return _dilated(x, kernel, dilation)
    if stride == 1 or platform != "cpu":
        return _plain(x, kernel, stride)
    # On a CPU, XLA's strided convolution has a slow gradient. A product over windows does not.
    return product(
        jnp.concatenate(_windows(x, size, stride), -1), kernel.reshape(len(kernel), -1).T
    )


def max_pool(x: jax.Array, platform: str) -> jax.Array:
    """3x3 with stride 2, of values that are not negative."""
    if platform == "export":  # the ONNX converter pools over the wrong axes
        return functools.reduce(jnp.maximum, _windows(x, 3, 2))
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def _windows(x: jax.Array, size: int, stride: int) -> list[jax.Array]:
    """What each tap of a kernel reads, with zeros beyond the borders."""
    x = jnp.pad(x, ((0, 0), *[((size - 1) // 2,) * 2] * 2, (0, 0)))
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


def product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """`x @ matrix` with the leading axes folded into one, so the gradient needs no transposing."""
    return (x.reshape(-1, x.shape[-1]) @ matrix.astype(x.dtype)).reshape(*x.shape[:-1], -1)


def cosine_input(x: jax.Array) -> jax.Array:
    """x / (0.05 |x|): what MME's classifier multiplies, with no bias after it."""
    squares = (x.astype(jnp.float32) ** 2).sum(-1, keepdims=True)
    return (x * (jax.lax.rsqrt(squares + 1e-12) / 0.05)).astype(x.dtype)


def run_block(
    parent: nn.Module, name: str, block: nn.Module, x: jax.Array, remat: bool
) -> jax.Array:
    """Calls `block` as `parent`'s submodule `name`, tracing equal blocks only once.

    Tracing each of a ResNet-101's blocks for each pass would take most of the time to a first step.
    """
    if parent.is_initializing():
        for collection, variables in _initial(block, x).items():
            parent.put_variable(collection, name, variables)
    variables = {collection: own[name] for collection, own in parent.variables.items()}
    tracking = parent.is_mutable_collection("statistics")
    x, updated = _apply(block, tracking, remat, variables, x)
    for collection, own in updated.items():
        parent.put_variable(collection, name, own)
    return x


@functools.partial(jax.jit, static_argnums=0)
def _initial(block: nn.Module, x: jax.Array) -> Any:
    return block.init(jax.random.key(0), x)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _apply(block: nn.Module, tracking: bool, remat: bool, variables: Any, x: jax.Array) -> Any:
    apply = functools.partial(block.apply, mutable=["statistics"] if tracking else [])
    return (jax.checkpoint(apply) if remat else apply)(variables, x)


class Dense(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", KERNEL, (x.shape[-1], self.features))
        bias = self.param("bias", ZEROS, (self.features,))
        return product(x, kernel) + bias.astype(x.dtype)


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """ReLU whose gradient reads the output, which the next layer keeps anyway."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, output, _: jnp.where(output > 0, tangent, 0))


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """In bfloat16 the tanh form, which is exact to within rounding and which cuBLAS fuses."""
    return jax.nn.gelu(x, approximate=True) if x.dtype == jnp.bfloat16 else x * _normal_cdf(x)


def _gelu_tangent(tangent: jax.Array, _: jax.Array, x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return tangent * (
        _normal_cdf(wide) + wide * jnp.exp(-0.5 * wide**2) / (2 * math.pi) ** 0.5
    ).astype(x.dtype)


gelu.defjvps(_gelu_tangent)


def _normal_cdf(x: jax.Array) -> jax.Array:
    """JAX's own goes through erfc, which takes over twice as long on a CPU."""
    return 0.5 * (1 + jax.lax.erf(x * 0.5**0.5))


def layer_norm(name: str, dtype: Any) -> nn.LayerNorm:
    return nn.LayerNorm(1e-6, dtype, scale_init=ONES, bias_init=ZEROS, name=name)
