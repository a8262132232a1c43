"""Saving and restoring the train state with Orbax."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as orbax

from tada_jax.errors import UserError
from tada_jax.models.weights import Variables
from tada_jax.training.state import TrainState, merge

KEEP = 2


class Checkpoints:
    """Each checkpoint has two parts, so that prediction reads only the `student`."""

    def __init__(self, manager: orbax.training.Checkpointer) -> None:
        self._manager = manager

    def save(self, step: int, state: TrainState) -> None:
        """Returns once the state is copied. The files are written in the background."""
        self._manager.save_checkpointables_async(step, _parts(state), force=True)

    def restore(self, like: TrainState) -> TrainState:
        """The newest state, on the host, so it does not matter which devices saved it."""
        parts = self._load(_parts(like))
        return TrainState(
            **(like._asdict() | parts["training"] | _student_fields(parts["student"], like))
        )

    def student(self, like: Variables) -> tuple[int, Variables]:
        """The newest step, and the student's variables."""
        variables = self._load({"student": like})["student"]
        assert self._manager.latest
        return self._manager.latest.step, variables

    def _load(self, like: dict[str, Any]) -> dict[str, Any]:
        if self._manager.latest is None:
            raise UserError(f"{self._manager.directory} holds no checkpoint yet.")
        on_host = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), like)
        return self._manager.load_checkpointables(None, on_host)


@contextlib.contextmanager
def open_checkpoints(folder: Path, writing: bool) -> Iterator[Checkpoints]:
    with orbax.training.Checkpointer(
        folder,
        save_decision_policy=orbax.training.save_decision_policies.FixedIntervalPolicy(1),
        preservation_policy=orbax.training.preservation_policies.LatestN(KEEP),
        cleanup_tmp_directories=writing,
    ) as manager:
        yield Checkpoints(manager)


def _parts(state: TrainState) -> dict[str, Any]:
    student = {"params": merge(state.student, state.frozen), "statistics": state.statistics}
    training = {
        name: getattr(state, name) for name in ("step", "seed", "teacher", "extras", "optimizer")
    }
    return {"student": student, "training": training}


def _student_fields(variables: Variables, like: TrainState) -> dict[str, Variables]:
    def pick(wanted: Any, given: Any) -> Any:
        return (
            {key: pick(wanted[key], given[key]) for key in wanted}
            if isinstance(wanted, dict)
            else given
        )

    params = variables["params"]
    return {
        "student": pick(like.student, params),
        "frozen": pick(like.frozen, params),
        "statistics": variables["statistics"],
    }
