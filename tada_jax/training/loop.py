"""The one training loop."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import jax

from tada_jax.config.settings import Settings
from tada_jax.data import parallel
from tada_jax.errors import Interrupted
from tada_jax.methods.base import Batch, Method
from tada_jax.run.checkpoints import Checkpoints
from tada_jax.training.logs import Log
from tada_jax.training.signals import stop_requests
from tada_jax.training.state import TrainState

Validate = Callable[[TrainState], float]


def fit(
    train_step: jax.stages.Wrapped,
    method: Method,
    state: TrainState,
    batch_at: Callable[[int], Batch],
    steps: int,
    settings: Settings,
    checkpoints: Checkpoints,
    folder: Path,
    validate: Validate | None = None,
) -> None:
    """Trains from the step of `state` to `steps`, and logs in `folder`."""
    start = done = int(state.step)
    signal = 0
    first_profiled, last_profiled = settings.profile or (None, None)
    with (
        stop_requests() as stop_signal,
        contextlib.closing(Log(folder, start, steps, method.taxonomy.colours)) as log,
        contextlib.ExitStack() as profiler,
    ):
        batches = parallel.ahead(batch_at, range(start, steps), threads=4)
        for step, batch in enumerate(batches, start):
            if step == first_profiled:
                profiler.enter_context(jax.profiler.trace(folder / "tensorboard"))
            state, report = train_step(method.at(step / steps), state, batch)
            log.add(report)
            done, signal = step + 1, stop_signal()
            saving = signal or done % settings.checkpoint_every == 0 or done == steps
            if saving or done % settings.log_every == 0:
                checkpoints.wait(block=False)
                due = not signal and _is_validated(done, steps, settings)
                score = functools.partial(validate, state) if validate and due else None
                log.flush(done, report, score)
            if saving:
                checkpoints.save(state.parts())
            if done == last_profiled:
                jax.block_until_ready(state)
                profiler.close()
            if signal:
                break
        checkpoints.wait()
        if signal := signal or stop_signal():
            raise Interrupted(signal, f"Saved step {done}. The same command resumes.")


def _is_validated(step: int, steps: int, settings: Settings) -> bool:
    """Whether it is the last step, or the first log step after one of `val_points` equal parts."""
    parts, before = settings.val_points, step - settings.log_every
    passed_one = step * parts // steps > before * parts // steps
    return step == steps or (step % settings.log_every == 0 and passed_one)
