"""The first values of a network's variables.

Running Flax's `init` would compile a random generator for every shape, which takes seconds. So the
initialisers here can also draw with NumPy. A module may still use any of Flax's own.
"""

import enum
import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict

from tada_jax.models import traces
from tada_jax.models.variables import Variables

Shape = tuple[int, ...]
Path = tuple[str, ...]  # of a variable: its collection, its modules and its name


class Initialiser(enum.Enum):
    """Flax initialisers, which can also `draw` from another source."""

    ZEROS = enum.auto()
    ONES = enum.auto()
    SMALL = enum.auto()
    KERNEL = enum.auto()  # LeCun's, for `[inputs, outputs]`
    FILTER = enum.auto()  # and for `[outputs, size, size, inputs]`
    # An `[inputs, taps, outputs]` transposed convolution, at first nearest-neighbour upsampling.
    NEAREST = enum.auto()

    def __call__(self, key: Any, shape: Any, dtype: Any = jnp.float32, **_: Any) -> Any:
        value = self.draw(lambda shape: jax.random.normal(key, shape), tuple(shape))
        return _Labelled(jnp.asarray(value, dtype), self)

    def draw(self, normal: Callable[[Shape], Any], shape: Shape) -> Any:
        """`normal` gives standard normal values."""
        if self in (ZEROS, ONES):
            return np.full(shape, self is ONES, np.float32)
        if self is SMALL:
            return normal(shape) * 0.01
        if self is NEAREST:
            return KERNEL.draw(normal, (shape[0], 1, shape[2])).repeat(shape[1], 1)
        return normal(shape) / math.sqrt(shape[0] if self is KERNEL else math.prod(shape[1:]))


ZEROS, ONES, SMALL, KERNEL, FILTER, NEAREST = Initialiser


class Declarations:
    """The variables that a module declares for such `inputs`. Finding them computes nothing."""

    def __init__(self, module: nn.Module, *inputs: jax.ShapeDtypeStruct) -> None:
        self._module, self._inputs = module, inputs
        self._declared = traces.remembered(
            lambda: flatten_dict(jax.eval_shape(self._init, np.uint32(0))), module, inputs
        )
        self.shapes: dict[Path, Shape] = {
            path: leaf.shape for path, leaf in nn.unbox(self._declared).items()
        }

    def initialise(self, seed: int, given: Mapping[Path, np.ndarray] | None = None) -> Variables:
        """Each variable as `given`, or else from its initialiser."""
        values, rng = dict(given or {}), np.random.default_rng(seed)
        for path, leaf in self._declared.items():
            if path not in values and isinstance(leaf, _Labelled):
                values[path] = leaf.initialiser.draw(
                    lambda shape: rng.standard_normal(shape, np.float32), self.shapes[path]
                )
        if others := self._declared.keys() - values.keys():

            def flax_values(seed: jax.Array) -> dict[Path, jax.Array]:
                flat = flatten_dict(nn.unbox(self._init(seed)))
                return {path: flat[path] for path in others}

            values |= jax.device_get(jax.jit(flax_values)(np.uint32(seed)))
        return unflatten_dict({path: values[path] for path in self._declared})

    def _init(self, seed: jax.Array) -> Any:
        inputs = (jnp.zeros(like.shape, like.dtype) for like in self._inputs)
        return self._module.init(jax.random.key(seed), *inputs)


class _Labelled(struct.PyTreeNode, nn.meta.AxisMetadata):
    """Flax's box for a variable with metadata. Modules see only the value in it."""

    value: Any
    initialiser: Initialiser = struct.field(pytree_node=False)

    def unbox(self) -> Any:
        return self.value

    def replace_boxed(self, val: Any) -> "_Labelled":
        return self.replace(value=val)

    def add_axis(self, index: int, params: dict) -> "_Labelled":
        raise NotImplementedError("under nn.scan and nn.vmap, use Flax's own initialisers")

    remove_axis = add_axis
