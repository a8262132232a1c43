"""Everything that training carries from one step to the next."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from tada_jax.models.base import Segmenter
from tada_jax.models.weights import Variables


class TrainState(NamedTuple):
    step: Any  # steps done
    seed: Any
    student: Variables  # the network's trained parameters
    teacher: Variables  # their moving average
    frozen: Variables  # its other parameters, which student and teacher share
    statistics: Variables  # the student's running BatchNorm statistics
    extras: Variables  # the parameters of the method's own networks
    optimizer: Any


def create(
    model: Segmenter,
    variables: Variables,
    extras: Variables,
    optimizer: optax.GradientTransformation,
    seed: int,
) -> TrainState:
    """The state before the first step, on the host."""
    params = flatten_dict(variables["params"])
    frozen = unflatten_dict({path: p for path, p in params.items() if model.is_frozen(path)})
    student = unflatten_dict({path: p for path, p in params.items() if not model.is_frozen(path)})
    # Every optimiser here starts from zeros, and NumPy makes them without compiling anything.
    moments = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype),
        jax.eval_shape(optimizer.init, student | extras),
    )
    teacher = jax.tree.map(np.copy, student)
    statistics = variables.get("statistics", {})
    return TrainState(
        np.int32(0), np.uint32(seed), student, teacher, frozen, statistics, extras, moments
    )


def merge(trained: Variables, frozen: Variables) -> Variables:
    return unflatten_dict(flatten_dict(trained) | flatten_dict(frozen))
