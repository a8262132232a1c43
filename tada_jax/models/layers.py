"""Dense layers and activations, in the forms that XLA runs fastest."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.initialisers import KERNEL, ONES, ZEROS


def product(x: jax.Array, matrix: jax.Array, transposed: bool = False) -> jax.Array:
    """`x @ matrix` with the leading axes folded into one, so the gradient needs no transposing.

    Pass `transposed`, never `matrix.T`: after that, XLA's CPU backend multiplies in float32.
    """
    rows, sums = x.reshape(-1, x.shape[-1]), "ri,oi->ro" if transposed else "ri,io->ro"
    return jnp.einsum(sums, rows, matrix.astype(x.dtype)).reshape(*x.shape[:-1], -1)


@jax.custom_vjp
def add_bias(x: jax.Array, bias: jax.Array) -> jax.Array:
    return x + bias.astype(x.dtype)


def _bias_gradient(_: None, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    """On a CPU, XLA sums over one axis eight times as fast as over three. Without the barrier it
    would undo the reshaping."""
    rows = jax.lax.optimization_barrier(cotangent.reshape(-1, cotangent.shape[-1]))
    return rows.reshape(cotangent.shape), rows.sum(0, jnp.float32)


add_bias.defvjp(lambda x, bias: (add_bias(x, bias), None), _bias_gradient)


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
        return add_bias(product(x, kernel), bias)


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """ReLU whose gradient reads the output, which the next layer keeps anyway."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, output, _: jnp.where(output > 0, tangent, 0))


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """In float32 within, since a CPU would round to bfloat16 after every operation."""
    if x.dtype == jnp.bfloat16 and jax.default_backend() == "gpu":
        return jax.nn.gelu(x, approximate=True)  # exact to within rounding, and cuBLAS fuses it
    wide = x.astype(jnp.float32)
    return (wide * _normal_cdf(wide)).astype(x.dtype)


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
