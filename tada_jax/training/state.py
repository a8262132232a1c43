"""Everything that training carries from one step to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from tada_jax.models.segmenter import Segmenter
from tada_jax.models.weights import Variables

if TYPE_CHECKING:  # prediction need not wait for it to import
    import optax


class TrainState(NamedTuple):
    step: Any  # steps done
    seed: Any
    student: Variables  # the network's trained parameters
    teacher: Variables  # their moving average
    frozen: Variables  # its other parameters, which every network here shares
    statistics: Variables  # the student's running BatchNorm statistics
    extras: Variables  # the parameters of the method's own networks
    optimizer: Any
    mentors: list[Variables]  # earlier stages' trained parameters and statistics; never saved


def create(
    model: Segmenter,
    variables: Variables,
    extras: Variables,
    optimizer: optax.GradientTransformation,
    seed: int,
    mentors: Sequence[Variables] = (),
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
    return TrainState(
        step=np.zeros((), np.int32),
        seed=np.array(seed, np.uint32),
        student=student,
        teacher=jax.tree.map(np.copy, student),
        frozen=frozen,
        statistics=variables.get("statistics", {}),
        extras=extras,
        optimizer=moments,
        mentors=[mentor | {"params": pick(mentor["params"], student)} for mentor in mentors],
    )


def merge(params: Variables, others: Variables) -> Variables:
    return unflatten_dict(flatten_dict(params) | flatten_dict(others))


def pick(params: Variables, like: Variables) -> Variables:
    flat = flatten_dict(params)
    return unflatten_dict({path: flat[path] for path in flatten_dict(like)})
