"""The one training step. It does not know which method it runs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from tada_jax.methods.base import Batch, Method, Result
from tada_jax.methods.networks import Networks
from tada_jax.models import traces
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables, merge
from tada_jax.training.state import TrainState


class Report(NamedTuple):
    """What a step leaves on the device for the log."""

    scalars: dict[str, jax.Array]
    pictures: dict[str, jax.Array]  # uint8, of the batch's first image


def gradients(
    model: Segmenter, method: Method, state: TrainState, batch: Batch, key: jax.Array
) -> tuple[Variables, tuple[Result, Variables]]:
    """The gradient for the student and the extras, the method's result, and the new statistics."""
    batch = {name: crops.scaled() for name, crops in batch.items()}
    mentors = [own | {"params": merge(own["params"], state.frozen)} for own in state.mentors]

    def loss(params: Variables) -> tuple[jax.Array, tuple[Result, Variables]]:
        student, extras = _split(params, state)
        student, teacher = merge(student, state.frozen), merge(state.teacher, state.frozen)
        networks = Networks(model, student, teacher, state.statistics, extras, mentors)
        result = method.loss(networks, batch, key)
        return sum(result.terms.values(), jnp.zeros(())), (result, networks.statistics)

    return jax.grad(loss, has_aux=True)(state.student | state.extras)


def train_step(
    model: Segmenter,
    optimizer: optax.GradientTransformation,
    teacher_decay: float,
    method: Method,
    state: TrainState,
    batch: Batch,
) -> tuple[TrainState, Report]:
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    grads, (result, statistics) = gradients(model, method, state, batch, key)
    params = state.student | state.extras
    updates, moments = optimizer.update(grads, state.optimizer, params)
    student, extras = _split(optax.apply_updates(params, updates), state)
    # Early on the teacher is the plain mean of the students so far.
    pace = jnp.maximum(1 / (state.step + 1), 1 - teacher_decay)
    state = state._replace(
        step=state.step + 1,
        student=student,
        teacher=optax.incremental_update(student, state.teacher, pace),
        statistics=statistics,
        extras=extras,
        optimizer=moments,
    )
    scalars = {"loss": sum(result.terms.values(), jnp.zeros(()))} | {
        **result.terms,
        **result.measures,
    }
    pictures = {
        name: (batch[0] * 255 if batch.ndim == 4 else batch[0]).astype(jnp.uint8)
        for name, batch in result.pictures.items()
    }
    return state, Report(scalars, pictures)


def compile_step(
    model: Segmenter,
    optimizer: optax.GradientTransformation,
    teacher_decay: float = 0.99,
    whole: jax.sharding.Sharding | None = None,
    schedule: object = None,
) -> jax.stages.Wrapped:
    """Gives `step(method, state, batch) -> (state, report)`, which uses up the state it is given.

    It compiles once for each form of the method. `whole` is the sharding of its results, and
    `schedule` is what the optimiser was built from, by which `traces` finds the step again.
    """

    def step(method: Method, state: TrainState, batch: Batch) -> tuple[TrainState, Report]:
        return train_step(model, optimizer, teacher_decay, method, state, batch)

    return traces.jit(
        step,
        (model, teacher_decay, schedule),
        static=1,
        donate_argnums=1,
        out_shardings=whole,
        compiler_options=model.compute.compiler_options,
    )


def _split(params: Any, state: TrainState) -> tuple[Variables, Variables]:
    student = {group: params[group] for group in state.student}
    return student, {group: params[group] for group in state.extras}
