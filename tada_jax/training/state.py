"""Everything that training carries from one step to the next."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables, merge, pick
from tada_jax.run.checkpoints import Parts

SAVED = ("step", "seed", "teacher", "extras", "optimizer")  # beside the student


class TrainState(NamedTuple):
    """A tree of arrays, which the step takes and returns."""

    step: Any  # steps done
    seed: Any
    student: Variables  # the network's trained parameters
    teacher: Variables  # their moving average
    frozen: Variables  # its other parameters, which every network here shares
    statistics: Variables  # the student's running BatchNorm statistics
    extras: Variables  # the parameters of the method's own networks
    optimizer: Any
    mentors: list[Variables]  # earlier stages' trained parameters and statistics; never saved

    @property
    def variables(self) -> Variables:
        """The student's, as `Segmenter.apply` takes them."""
        return {"params": merge(self.student, self.frozen), "statistics": self.statistics}

    def parts(self) -> Parts:
        """What a checkpoint holds."""
        training = {name: getattr(self, name) for name in SAVED}
        return {"student": self.variables, "training": training}

    def with_parts(self, parts: Parts) -> Self:
        params = parts["student"]["params"]
        return self._replace(
            student=pick(params, self.student),
            frozen=pick(params, self.frozen),
            statistics=parts["student"]["statistics"],
            **parts["training"],
        )


def create_state(
    model: Segmenter,
    variables: Variables,
    optimizer: optax.GradientTransformation,
    seed: int = 0,
    extras: Variables | None = None,
    mentors: Sequence[Variables] = (),
) -> TrainState:
    """The state before the first step, on the host. `extras` are from `Method.init`."""
    extras = extras or {}
    params = flatten_dict(variables["params"])
    frozen = unflatten_dict({path: p for path, p in params.items() if model.is_frozen(path)})
    student = unflatten_dict({path: p for path, p in params.items() if not model.is_frozen(path)})
    moments = jax.device_get(jax.jit(optimizer.init)(student | extras))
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
